/*
 * A crash mark is a robust mutex that one thread holds, and nobody else ever locks.
 *
 * Others look at its futex word, which holds the owner's thread id until the owner lets go or the
 * kernel clears it at that thread's death, long before the process's sockets close. So they need
 * no more than a read-only mapping, or a copy fetched over the network.
 */
#ifndef BATON_FABRIC_CRASH_MARK_H
#define BATON_FABRIC_CRASH_MARK_H

#include <linux/futex.h>
#include <pthread.h>
#include <stdbool.h>

#include "common/base/error.h"

/* Takes the mutex on the calling thread, whatever state an earlier owner left it in. */
int crash_mark_arm(pthread_mutex_t *mark, struct error *error);

/* On the same thread, before the memory is unmapped. */
void crash_mark_set(pthread_mutex_t *mark);

/* For a signal's handler: sets all that this thread holds, as its death would. It must not go on.
 */
void crash_marks_set_own(void);

/* The one place that knows glibc's layout of a mutex. The word's meaning is the kernel's ABI. */
static inline const int *crash_mark_word(const pthread_mutex_t *mark)
{
    return &mark->__data.__lock;
}

static inline bool crash_mark_is_set(const pthread_mutex_t *mark)
{
    return (__atomic_load_n(crash_mark_word(mark), __ATOMIC_ACQUIRE) & FUTEX_TID_MASK) == 0;
}

/* Whether it was set by its owner's death, and not on purpose. */
static inline bool crash_mark_shows_death(const pthread_mutex_t *mark)
{
    int word = __atomic_load_n(crash_mark_word(mark), __ATOMIC_ACQUIRE);
    return (word & (FUTEX_TID_MASK | FUTEX_OWNER_DIED)) == FUTEX_OWNER_DIED;
}

/* Sleeps until the mark is set, or crash_mark_wake(). May also return for no reason. */
void crash_mark_wait(const pthread_mutex_t *mark);

/* Wakes everyone in crash_mark_wait(), in every process. */
void crash_mark_wake(const pthread_mutex_t *mark);

#endif
