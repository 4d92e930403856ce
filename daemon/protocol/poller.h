/* The descriptors that the protocol thread watches, and its sleep until a precise time. */
#ifndef BATON_DAEMON_PROTOCOL_POLLER_H
#define BATON_DAEMON_PROTOCOL_POLLER_H

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

#define POLLER_BATCH 64

struct poller {
    int epoll_fd;
    int timer_fd;
    uint64_t armed_ns; /* UINT64_MAX while the timer is not running */
};

/* A write to the eventfd `wake_fd` ends a sleep. Nobody needs to read it. */
int poller_open(struct poller *poller, int wake_fd, struct error *error);
void poller_close(struct poller *poller);

/* `tag` is given back for as long as the descriptor is readable or closed at the other end. */
int poller_add(struct poller *poller, int fd, void *tag, struct error *error);
void poller_remove(struct poller *poller, int fd);

/* Gives the number of tags. May return early; with a deadline of zero it does not sleep. */
size_t poller_wait(struct poller *poller, uint64_t deadline_ns, void *tags[POLLER_BATCH]);

#endif
