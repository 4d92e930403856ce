#include "common/base/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/clock.h"

#define SHORT_SLICE_NS (200 * MICROSECOND)
#define LONGEST_LEISURE_NS (5 * MILLISECOND)

static _Thread_local bool is_at_leisure;
static _Thread_local uint64_t leisure_ends_ns;

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                 struct error *error)
{
    return thread_start_sized(thread, name, 0, run, argument, error);
}

int thread_start_sized(pthread_t *thread, const char *name, size_t stack_bytes,
                       void *(*run)(void *), void *argument, struct error *error)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_bytes != 0)
        (void)pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    /* A fault must still reach its handler, or a sanitizer could not report it. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    sigdelset(&all, SIGSYS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (result != 0) {
        errno = result;
        return error_system(error, "cannot start the thread %s", name);
    }
    (void)pthread_setname_np(*thread, name);
    return 0;
}

/*
 * False unless the thread's policy was `from`, so one that an operator has chosen stays. glibc has
 * no call for it. A kernel before 6.12 takes the request, and ignores the slice.
 */
static bool change_policy(uint32_t from, uint32_t to, uint64_t slice_ns)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != from)
        return false;
    attributes.policy = to;
    attributes.slice_ns = slice_ns;
    return syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
}

void thread_set_urgent(bool urgent)
{
    (void)change_policy(is_at_leisure ? SCHED_BATCH : SCHED_OTHER, SCHED_OTHER,
                        urgent ? SHORT_SLICE_NS : 0);
    is_at_leisure = false;
}

void thread_begin_leisure(void)
{
    is_at_leisure = change_policy(SCHED_OTHER, SCHED_BATCH, 0);
    leisure_ends_ns = clock_now_ns() + LONGEST_LEISURE_NS;
}

bool thread_is_at_leisure(void)
{
    return is_at_leisure;
}

void thread_give_way(void)
{
    sched_yield();
    if (clock_now_ns() >= leisure_ends_ns)
        thread_set_urgent(true);
}

int waker_open(struct waker *waker, struct error *error)
{
    atomic_init(&waker->asleep, false);
    waker->fd = eventfd(0, EFD_CLOEXEC);
    return waker->fd < 0 ? error_system(error, "cannot make an eventfd") : 0;
}

void waker_close(struct waker *waker)
{
    close(waker->fd);
}

/*
 * Both sides exchange the flag, so one comes after the other: either the sleeper sees the work
 * that was published before the ring, or the ringer sees the flag.
 */
void waker_rest(struct waker *waker)
{
    atomic_exchange_explicit(&waker->asleep, true, memory_order_acq_rel);
}

void waker_ring(struct waker *waker)
{
    if (atomic_exchange_explicit(&waker->asleep, false, memory_order_acq_rel))
        (void)eventfd_write(waker->fd, 1);
}

void waker_wait(struct waker *waker)
{
    eventfd_t rings;
    (void)eventfd_read(waker->fd, &rings);
}

void waker_rise(struct waker *waker)
{
    atomic_exchange_explicit(&waker->asleep, false, memory_order_acq_rel);
}
