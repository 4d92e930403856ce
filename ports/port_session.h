/*
 * A port's session with the member: the client's side of common/wire/session.h, in private memory.
 * Its doorbells go through ports/session_queue.h. All of this is for the main thread.
 */
#ifndef BATON_PORTS_PORT_SESSION_H
#define BATON_PORTS_PORT_SESSION_H

#include "ports/session_queue.h"

struct port_session {
    struct session_page *page;
    struct queue requests;
    struct queue replies;
    bool ended; /* by the member: its last replies can still be taken, and then close it */

    /* There may be replies, another leader or the end. It may close the session. */
    void (*news)(void *context);
    void *context;
    struct session_queue *queue;
    struct queued_session *queued;
};

/*
 * NULL if the member has all the sessions it can take. Its queues cost memory only once used, and
 * MADV_DONTNEED gives that back. `caller` is NULL if many share it, whom the port audits itself.
 */
struct port_session *port_session_open(struct session_queue *queue, const struct caller *caller,
                                       void (*news)(void *context), void *context,
                                       struct error *error);

/* Frees it. No news follows. */
void port_session_close(struct port_session *session);

/* Shows the member what has been put in `requests`. */
void port_session_publish(struct port_session *session);

/* For one who publishes by itself, and has found the member asleep. */
void port_session_ring(struct port_session *session);

/* Asks for one call of news(). False if replies are already waiting. Call it after each news(). */
bool port_session_listen(struct port_session *session);

#endif
