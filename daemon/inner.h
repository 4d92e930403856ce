/*
 * A session that the libuv thread itself holds with the node, on behalf of network clients. It is
 * the client's side of common/wire/session.h, and the node cannot tell it from any other.
 */
#ifndef BATON_DAEMON_INNER_H
#define BATON_DAEMON_INNER_H

#include <uv.h>

#include "daemon/greeter.h"

struct inner {
    struct session_page *page;
    struct queue requests;
    struct queue replies;
    bool ended; /* by the node: its last replies can still be taken, and then close it */

    /* There may be replies, another leader or the end. It may close the session. */
    void (*news)(void *context);
    void *context;
    int socket;
    uv_poll_t poll;
};

/*
 * NULL if the member has all the sessions it can take. Its queues cost memory only once used.
 * `caller` is as for greeter_admit().
 */
struct inner *inner_open(struct greeter *greeter, const struct caller *caller, uv_loop_t *loop,
                         void (*news)(void *context), void *context, struct error *error);

/* No news follows. */
void inner_close(struct inner *inner);

/* Shows the node what has been put in `requests`. */
void inner_publish(struct inner *inner);

/* Asks for one call of news(). False if replies are already waiting. Call it after each news(). */
bool inner_listen(struct inner *inner);

#endif
