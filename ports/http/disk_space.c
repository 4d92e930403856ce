#include "ports/http/disk_space.h"

#include <limits.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <uv.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"

#define GAP_MS 1000
#define FIRST_WAIT_NS (20 * MILLISECOND)
#define GOOD_FOR_NS (10 * SECOND)

/* Static, since the thread lasts as long as the process. */
static struct {
    bool is_started;
    char folder[PATH_MAX];
    uv_cond_t measured;
    uv_mutex_t mutex; /* for the rest */
    struct disk_space space;
    uint64_t good_until_ns;
} gauge;

static void measure(void)
{
    struct statvfs system;
    /* One without a limit, such as some tmpfs, says that it has no blocks. */
    if (statvfs(gauge.folder, &system) != 0 || system.f_blocks == 0)
        return;
    uv_mutex_lock(&gauge.mutex);
    gauge.space = (struct disk_space){(uint64_t)system.f_blocks * system.f_frsize,
                                      (uint64_t)system.f_bavail * system.f_frsize};
    gauge.good_until_ns = clock_now_ns() + GOOD_FOR_NS;
    uv_cond_signal(&gauge.measured);
    uv_mutex_unlock(&gauge.mutex);
}

static void *keep_measuring(void *unused)
{
    for (;; uv_sleep(GAP_MS))
        measure();
    return unused;
}

static bool start(const char *folder)
{
    pthread_t thread;
    struct error error;
    (void)snprintf(gauge.folder, sizeof gauge.folder, "%s", folder);
    if (uv_mutex_init(&gauge.mutex) != 0 || uv_cond_init(&gauge.measured) != 0)
        return false;
    if (thread_start(&thread, "baton-space", keep_measuring, NULL, &error) != 0) {
        log_line("cannot measure the free disk space: %s", error.text);
        uv_cond_destroy(&gauge.measured);
        uv_mutex_destroy(&gauge.mutex);
        return false;
    }
    pthread_detach(thread);
    return true;
}

bool disk_space_read(const char *folder, struct disk_space *space)
{
    bool is_first = !gauge.is_started;
    if (is_first && !start(folder))
        return false;
    gauge.is_started = true;
    uv_mutex_lock(&gauge.mutex);
    if (is_first && gauge.good_until_ns == 0)
        (void)uv_cond_timedwait(&gauge.measured, &gauge.mutex, FIRST_WAIT_NS);
    *space = gauge.space;
    bool is_good = clock_now_ns() < gauge.good_until_ns;
    uv_mutex_unlock(&gauge.mutex);
    return is_good;
}
