#include "fabric/crash_mark.h"

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

int crash_mark_arm(pthread_mutex_t *mark, struct error *error)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int cause = pthread_mutex_init(mark, &attributes);
    pthread_mutexattr_destroy(&attributes);
    if (cause == 0)
        cause = pthread_mutex_trylock(mark);
    if (cause != 0) {
        errno = cause;
        return error_system(error, "cannot take a robust mutex");
    }

    /* The kernel wakes a sleeper only if this bit is set, and sleepers cannot write the word. */
    __atomic_fetch_or((unsigned *)crash_mark_word(mark), FUTEX_WAITERS, __ATOMIC_RELEASE);
    return 0;
}

void crash_mark_set(pthread_mutex_t *mark)
{
    pthread_mutex_unlock(mark);
    crash_mark_wake(mark);
    pthread_mutex_destroy(mark);
}

void crash_marks_set_own(void)
{
    struct robust_list_head *head = NULL;
    size_t length = 0;
    if (syscall(SYS_get_robust_list, 0, &head, &length) != 0 || head == NULL)
        return;
    for (struct robust_list *held = head->list.next; held != &head->list; held = held->next) {
        unsigned *word = (unsigned *)((char *)held + head->futex_offset);
        __atomic_store_n(word, FUTEX_OWNER_DIED, __ATOMIC_RELEASE);
        syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    }
}

void crash_mark_wait(const pthread_mutex_t *mark)
{
    int word = __atomic_load_n(crash_mark_word(mark), __ATOMIC_ACQUIRE);
    if ((word & FUTEX_TID_MASK) == 0)
        return;
    syscall(SYS_futex, crash_mark_word(mark), FUTEX_WAIT, word, NULL, NULL, 0);

    /* The kernel wakes only one sleeper at a death. */
    if (crash_mark_is_set(mark))
        crash_mark_wake(mark);
}

void crash_mark_wake(const pthread_mutex_t *mark)
{
    syscall(SYS_futex, crash_mark_word(mark), FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
