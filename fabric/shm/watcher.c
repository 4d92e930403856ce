#include "fabric/shm/watcher.h"

#include <errno.h>
#include <signal.h>

#include "common/base/clock.h"
#include "fabric/crash_mark.h"
#include "fabric/process.h"
#include "fabric/shm/files.h"

static void *watch(void *argument)
{
    struct watcher *watcher = argument;
    process_unpin_thread();
    pthread_setname_np(pthread_self(), "crash-watcher");
    while (!atomic_load(&watcher->stopping)) {
        if (beacon_crashed(watcher->beacon)) {
            bell_ring(watcher->bell);
            break;
        }
        crash_mark_wait(&watcher->beacon->crash_mark);
    }
    return NULL;
}

int watcher_start(struct watcher *watcher, const struct beacon *beacon, int bell,
                  struct error *error)
{
    watcher->beacon = beacon;
    watcher->bell = bell;
    atomic_store(&watcher->stopping, false);

    /* The thread inherits this mask, and so never takes a signal meant for the program. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&watcher->thread, NULL, watch, watcher);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause == 0)
        return 0;
    watcher->beacon = NULL;
    errno = cause;
    return error_system(error, "cannot start a thread");
}

static bool joins_soon(pthread_t thread)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec deadline =
        clock_timespec((uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec + MILLISECOND);
    return pthread_timedjoin_np(thread, NULL, &deadline) != ETIMEDOUT;
}

void watcher_stop(struct watcher *watcher)
{
    if (!watcher->beacon)
        return;
    atomic_store(&watcher->stopping, true);

    /* The word is the peer's and does not change, so a thread about to sleep can miss one wake. */
    do
        crash_mark_wake(&watcher->beacon->crash_mark);
    while (!joins_soon(watcher->thread));
    watcher->beacon = NULL;
}
