/*
 * Carries a connection's bytes to and from a socket pair, for a library that reads and writes a
 * descriptor itself, and so could not be given one under TLS.
 */
#ifndef BATON_NET_RELAY_H
#define BATON_NET_RELAY_H

#include "net/connection.h"

#define RELAY_DESCRIPTORS 3

struct relay;

/*
 * Takes the connection over, and gives the library its descriptor in `fd`. On failure: NULL, and
 * the connection is closed. `ended` must call relay_close(). It comes once the client has gone, or
 * has had time to take all that the library wrote before closing.
 */
struct relay *relay_open(uv_loop_t *loop, struct net_connection *client, int *fd,
                         void (*ended)(void *owner), void *owner);

/*
 * A library does not look at a connection that it has suspended. So `left` comes, once, when the
 * client ends its output, though some may have yet to be passed on. It must not close the relay.
 */
void relay_report_leaving(struct relay *relay, void (*left)(void *owner));

/* For when the loop will not run again: passes on as much as the client's socket takes at once. */
void relay_flush(struct relay *relay);

/* The library sees the end of its stream. */
void relay_close(struct relay *relay);

#endif
