/*
 * The session engine on the main thread's loop, for requests that a port's connections share. Its
 * one link is to this member, and is opened when it is needed, and again.
 */
#ifndef BATON_PORTS_UPSTREAM_H
#define BATON_PORTS_UPSTREAM_H

#include "ports/port_session.h"
#include "session/session.h"

/* What a port's upstreams have in common. */
struct upstream_host {
    uv_loop_t *loop;
    struct session_queue *sessions;
    uint64_t timeout_ns; /* for each leader request */
    /* Outcomes may have been given, or the leader has changed: call upstream_send() soon. */
    void (*wake)(void);
};

/* For leader requests, queries or both. Its callbacks may submit more, and start a query. */
struct upstream_user {
    struct operation **slots; /* these three as in pipeline_options */
    uint64_t slot_count;
    void (*redate)(struct operation *operation);
    void (*settled)(struct operation *operation); /* in the order of submission */
    void (*answered)(void *context, const struct reply *reply);
    void *context;
};

/* Work is added with session_submit() and query_start(), and starts at upstream_send(). */
struct upstream {
    struct port_session port; /* first, so that its link's callbacks can find the rest */
    struct session session;
    struct upstream_host host;
    struct upstream_user user;
    uint64_t reopen_at_ns;
    uv_timer_t timer;
    uint64_t timer_at_ns;
};

void upstream_init(struct upstream *upstream, const struct upstream_host *host,
                   struct upstream_user user);

/* Gives every operation its outcome. `upstream` must outlast the loop. */
void upstream_close(struct upstream *upstream);

void upstream_send(struct upstream *upstream);

/* Opens the link with nothing to send, to hear of leaders. */
void upstream_connect(struct upstream *upstream);

/* Zero unless the link is open and the member knows a leader. */
static inline uint64_t upstream_leader_epoch(const struct upstream *upstream)
{
    return upstream->port.queued != NULL ? link_leader_epoch(&upstream->port.link) : 0;
}

#endif
