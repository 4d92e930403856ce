/*
 * The deadline is a timerfd's. It has no slack and counts nanoseconds on every kernel, and it stays
 * armed across the many sleeps that a client's requests cut short.
 */
#include "daemon/protocol/poller.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/base/clock.h"

static int watch(struct poller *poller, int fd, uint32_t events, void *tag, struct error *error)
{
    struct epoll_event event = {.events = events, .data.ptr = tag};
    if (epoll_ctl(poller->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0)
        return error_system(error, "cannot watch a descriptor");
    return 0;
}

static int watch_alarms(struct poller *poller, int wake_fd, struct error *error)
{
    if (poller->epoll_fd < 0 || poller->timer_fd < 0)
        return error_system(error, "cannot make an epoll and a timer descriptor");
    /* Edge-triggered, which saves reading them after each wake-up. */
    if (watch(poller, wake_fd, EPOLLIN | EPOLLET, NULL, error) != 0)
        return -1;
    return watch(poller, poller->timer_fd, EPOLLIN | EPOLLET, &poller->timer_fd, error);
}

int poller_open(struct poller *poller, int wake_fd, struct error *error)
{
    poller->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    poller->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    poller->armed_ns = UINT64_MAX;
    if (watch_alarms(poller, wake_fd, error) != 0) {
        poller_close(poller);
        return -1;
    }
    return 0;
}

void poller_close(struct poller *poller)
{
    if (poller->timer_fd >= 0)
        close(poller->timer_fd);
    if (poller->epoll_fd >= 0)
        close(poller->epoll_fd);
}

int poller_add(struct poller *poller, int fd, void *tag, struct error *error)
{
    return watch(poller, fd, EPOLLIN, tag, error);
}

void poller_remove(struct poller *poller, int fd)
{
    (void)epoll_ctl(poller->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

size_t poller_wait(struct poller *poller, uint64_t deadline_ns, void *tags[POLLER_BATCH])
{
    if (deadline_ns != 0 && deadline_ns < poller->armed_ns) {
        struct itimerspec when = {.it_value = clock_timespec(deadline_ns)};
        (void)timerfd_settime(poller->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
        poller->armed_ns = deadline_ns;
    }
    struct epoll_event events[POLLER_BATCH];
    int ready = epoll_wait(poller->epoll_fd, events, POLLER_BATCH, deadline_ns == 0 ? 0 : -1);
    size_t count = 0;
    for (int i = 0; i < ready; i++) {
        void *tag = events[i].data.ptr;
        if (tag == &poller->timer_fd)
            poller->armed_ns = UINT64_MAX;
        else if (tag != NULL)
            tags[count++] = tag;
    }
    return count;
}
