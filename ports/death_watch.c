#include "ports/death_watch.h"

#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "fabric/binding.h"

#define STACK_BYTES (256 * KIB)
#define PAUSE_NS MILLISECOND

static void *watch_mark(void *argument)
{
    struct death_watch *watch = argument;
    const pthread_mutex_t *mark = binding_mark(watch->page);
    thread_set_urgent(true);
    while (!atomic_load(&watch->is_stopping)) {
        crash_mark_wait(mark);
        if (crash_mark_shows_death(mark))
            (void)shutdown(watch->socket, SHUT_RDWR);
        if (crash_mark_is_set(mark) || atomic_load(&watch->is_stopping))
            break;
        /* A client that keeps changing the word must not have this thread spin. */
        struct timespec pause = clock_timespec(PAUSE_NS);
        nanosleep(&pause, NULL);
    }
    return NULL;
}

void death_watch_start(struct death_watch *watch, struct session_page *page, int socket)
{
    struct error error;
    watch->page = page;
    watch->socket = socket;
    watch->is_started = thread_start_sized(&watch->thread, "baton-binding", STACK_BYTES, watch_mark,
                                           watch, &error) == 0;
    if (!watch->is_started)
        log_nuisance("a bound lease will end only once its socket has closed: %s", error.text);
}

/* The word is not ours to change, so a wake-up just before the thread's sleep is lost. */
void death_watch_stop(struct death_watch *watch)
{
    atomic_store(&watch->is_stopping, true);
    while (watch->is_started) {
        crash_mark_wake(binding_mark(watch->page));
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until =
            clock_timespec((uint64_t)until.tv_sec * SECOND + (uint64_t)until.tv_nsec + PAUSE_NS);
        watch->is_started = pthread_timedjoin_np(watch->thread, NULL, &until) != 0;
    }
}
