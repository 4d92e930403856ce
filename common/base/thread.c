#include "common/base/thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/bounds.h"

#define SHORT_SLICE_NS (200 * MICROSECOND)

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

/* glibc has no call for it. A kernel before 6.12 takes the request, and ignores the slice. */
void thread_set_urgent(bool urgent)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.slice_ns = urgent ? SHORT_SLICE_NS : 0;
    (void)syscall(SYS_sched_setattr, 0, &attributes, 0);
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
