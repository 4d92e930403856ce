/* Accepts connections on a stream socket, and pauses rather than spins when it cannot. */
#ifndef BATON_NET_LISTENER_H
#define BATON_NET_LISTENER_H

#include <stdbool.h>
#include <uv.h>

#include "common/base/error.h"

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

/* Each gives a bound socket, or -1. Only those for TCP already queue connections. */
int listener_bind_tcp(const struct sockaddr *address, struct error *error); /* for peers */
int listener_bind_tcp_for(const char *whom, const struct sockaddr *address, struct error *error);
int listener_bind_unix(const char *folder, const char *name, struct error *error);

/* The caller has filled in the first four fields. */
int listener_start(struct listener *listener, uv_loop_t *loop, struct error *error);

/* Leaves the socket open. */
void listener_stop(struct listener *listener);

socklen_t socket_address_length(const struct sockaddr *address);

#endif
