/*
 * The crash mark: a robust mutex in shared memory that one thread holds for life.
 *
 * Nobody else ever locks it. Others look at its futex word, which holds the owner's thread id
 * until the owner lets go or the kernel clears it at that thread's death. So they need no more
 * than a read-only mapping, or a copy fetched over the network.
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

/* The one place that knows glibc's layout of a mutex. The word's meaning is the kernel's ABI. */
static inline const int *crash_mark_word(const pthread_mutex_t *mark)
{
    return &mark->__data.__lock;
}

static inline bool crash_mark_is_set(const pthread_mutex_t *mark)
{
    return (__atomic_load_n(crash_mark_word(mark), __ATOMIC_ACQUIRE) & FUTEX_TID_MASK) == 0;
}

/* Sleeps until the mark is set, or crash_mark_wake(). May also return for no reason. */
void crash_mark_wait(const pthread_mutex_t *mark);

/* Wakes everyone in crash_mark_wait(), in every process. */
void crash_mark_wake(const pthread_mutex_t *mark);

#endif
