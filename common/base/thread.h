/* Starting threads, and waking one only if it sleeps. */
#ifndef BATON_COMMON_BASE_THREAD_H
#define BATON_COMMON_BASE_THREAD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "common/base/error.h"

/* The new thread takes no signals. Its name has at most 15 characters. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                 struct error *error);

/* The same, for a kind that there can be many of. Zero gives the default stack. */
int thread_start_sized(pthread_t *thread, const char *name, size_t stack_bytes,
                       void *(*run)(void *), void *argument, struct error *error);

/* An urgent thread goes ahead of a busy one when it wakes. Its share stays the same. */
void thread_set_urgent(bool urgent);

/*
 * For an urgent thread's work that nobody waits for, until thread_set_urgent(). It takes the
 * processor from no other thread, and should call thread_give_way() between short pieces.
 */
void thread_begin_leisure(void);
bool thread_is_at_leisure(void);

/* Also ends a leisure that has lasted some milliseconds, since somebody may be waiting by then. */
void thread_give_way(void);

/*
 * One sleeper calls waker_rest(), looks for work once more, waits on `fd` if there is none, and
 * calls waker_rise(). Anyone else publishes work and then calls waker_ring().
 */
struct waker {
    int fd;
    atomic_bool asleep;
};

int waker_open(struct waker *waker, struct error *error);
void waker_close(struct waker *waker);
void waker_rest(struct waker *waker);
void waker_wait(struct waker *waker); /* for a sleeper with no other descriptor to watch */
void waker_rise(struct waker *waker);
void waker_ring(struct waker *waker);

#endif
