#include "daemon/doctor/watch.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/wire/session.h"
#include "daemon/doctor/logind.h"

#define INTERVAL_MS 1000

static bool is_gone(const char *folder, const char *name)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return access(path, F_OK) != 0 && errno == ENOENT;
}

int watch_check(const char *folder, struct error *error)
{
    if (!is_gone(folder, "ring") && !is_gone(folder, SESSION_SOCKET_NAME))
        return 0;
    return error_set(error,
                     "files in %s were deleted under the running member, perhaps at a logout. "
                     "Without its socket no client on this host can connect, and without its ring "
                     "a crash counts as a power loss",
                     folder);
}

/* It goes on serving: its mappings outlive their names, and its peers may have lost theirs too. */
static void on_timer(uv_timer_t *timer)
{
    const struct watch *watch = timer->data;
    struct error error;
    if (watch_check(watch->folder, &error) == 0)
        return;
    log_line("warning: %s; " WATCH_REMEDY, error.text);
    uv_timer_stop(timer);
}

void watch_start(struct watch *watch, uv_loop_t *loop, const char *folder)
{
    struct error error;
    if (logind_check(folder, &error) != 0)
        log_line("warning: %s; " LOGIND_REMEDY, error.text);
    watch->folder = folder;
    uv_timer_init(loop, &watch->timer);
    watch->timer.data = watch;
    uv_timer_start(&watch->timer, on_timer, INTERVAL_MS, INTERVAL_MS);
}

void watch_stop(struct watch *watch)
{
    uv_close((uv_handle_t *)&watch->timer, NULL);
}
