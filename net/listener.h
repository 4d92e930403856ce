/* Accepts connections on a stream socket, and pauses rather than spins when it cannot. */
#ifndef BATON_NET_LISTENER_H
#define BATON_NET_LISTENER_H

#include <stdbool.h>
#include <uv.h>

#include "common/base/error.h"
#include "net/socket.h"

struct listener {
    int fd;
    const char *whom; /* for the log */
    /* Takes over `fd`, which does not block. */
    void (*accepted)(void *context, int fd, const struct sockaddr *from);
    void *context;

    bool started;
    uv_poll_t poll;
    uv_timer_t pause;
};

/* Each gives a bound socket, or -1. Only that for TCP already queues connections. */
int listener_bind_tcp(const char *whom, const struct sockaddr_storage *address,
                      struct error *error);
int listener_bind_unix(const char *folder, const char *name, struct error *error);

/* The caller has filled in the first four fields. */
int listener_start(struct listener *listener, uv_loop_t *loop, struct error *error);

/* Leaves the socket open. */
void listener_stop(struct listener *listener);

/* Sends an accepted socket a short reply, and closes it. */
void listener_refuse(int fd, const char *reply);

#endif
