#include "fabric/life.h"

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

int life_begin(pthread_mutex_t *life, struct error *error)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int cause = pthread_mutex_init(life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    if (cause == 0)
        cause = pthread_mutex_trylock(life);
    if (cause != 0) {
        errno = cause;
        return error_system(error, "cannot take a robust mutex");
    }

    /* The kernel wakes a sleeper only if this bit is set, and sleepers cannot write the word. */
    __atomic_fetch_or((unsigned *)life_word(life), FUTEX_WAITERS, __ATOMIC_RELEASE);
    return 0;
}

void life_end(pthread_mutex_t *life)
{
    pthread_mutex_unlock(life);
    life_rouse(life);
    pthread_mutex_destroy(life);
}

void life_await(const pthread_mutex_t *life)
{
    int word = __atomic_load_n(life_word(life), __ATOMIC_ACQUIRE);
    if ((word & FUTEX_TID_MASK) == 0)
        return;
    syscall(SYS_futex, life_word(life), FUTEX_WAIT, word, NULL, NULL, 0);

    /* The kernel wakes only one sleeper at a death. */
    if (life_ended(life))
        life_rouse(life);
}

void life_rouse(const pthread_mutex_t *life)
{
    syscall(SYS_futex, life_word(life), FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
