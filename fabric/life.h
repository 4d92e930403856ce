/*
 * The crash mark: a robust mutex in shared memory that one thread holds for life.
 *
 * Nobody else ever locks it. Others look at its futex word, which holds the owner's thread id
 * until the owner lets go or the kernel clears it at that thread's death. So they need no more
 * than a read-only mapping, or a copy fetched over the network.
 */
#ifndef BATON_FABRIC_LIFE_H
#define BATON_FABRIC_LIFE_H

#include <linux/futex.h>
#include <pthread.h>
#include <stdbool.h>

#include "common/base/error.h"

/* Takes the mutex on the calling thread, whatever state an earlier owner left it in. */
int life_begin(pthread_mutex_t *life, struct error *error);

/* On the same thread, before the memory is unmapped. */
void life_end(pthread_mutex_t *life);

/* The one place that knows glibc's layout of a mutex. The word's meaning is the kernel's ABI. */
static inline const int *life_word(const pthread_mutex_t *life)
{
    return &life->__data.__lock;
}

static inline bool life_ended(const pthread_mutex_t *life)
{
    return (__atomic_load_n(life_word(life), __ATOMIC_ACQUIRE) & FUTEX_TID_MASK) == 0;
}

/* Sleeps until the life ends or someone calls life_rouse(). May also return for no reason. */
void life_await(const pthread_mutex_t *life);

/* Wakes everyone in life_await(), in every process. */
void life_rouse(const pthread_mutex_t *life);

#endif
