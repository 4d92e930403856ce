#include "daemon/runtime_watch.h"

#include "common/base/log.h"
#include "storage/folder.h"
#include "storage/logind.h"

#define INTERVAL_MS 1000

/* It goes on serving: its mappings outlive their names, and its peers may have lost theirs too. */
static void on_timer(uv_timer_t *timer)
{
    const struct watch *watch = timer->data;
    struct error error;
    if (folder_check_runtime_files(watch->folder, &error) == 0)
        return;
    log_line("warning: %s; " FOLDER_RUNTIME_REMEDY, error.text);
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
