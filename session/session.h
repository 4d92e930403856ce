/*
 * The client's side of the protocol, for libbaton, for every port and for the simulator: it sends
 * each request until that has a final answer or its time is up, and chooses the member to ask.
 *
 * It does no I/O, reads no clock and allocates nothing. Its caller adds links to the route, opens
 * them, and marks them as ended. Whenever a member has rung, or time has passed, the caller
 *
 *   1. calls session_receive(),
 *   2. takes outcomes with pipeline_collect(), and the answer to its query,
 *   3. adds work with session_submit() and query_start(),
 *   4. calls session_advance(), which can bring outcomes too.
 */
#ifndef BATON_SESSION_SESSION_H
#define BATON_SESSION_SESSION_H

#include "session/pipeline.h"
#include "session/query.h"
#include "session/route.h"

/* Starts zeroed, but for the first three fields, pipeline_init() and the route's links. */
struct session {
    uint64_t timeout_ns;  /* for each leader request */
    bool pinned;          /* it has one member only, so no other is waited for */
    bool takes_no_detour; /* even so, a member with no link to the leader is to show it none */

    struct pipeline pipeline;
    struct route route;
    struct query query;
    uint64_t asked_epoch; /* whose leader the latest requests went to */
    uint64_t retry_at_ns; /* when it may be asked again, if it turned them back */
    uint64_t stranded_ns; /* since when requests have waited with only a forked member, or zero */
};

static inline uint64_t time_after(uint64_t now_ns, uint64_t wait_ns)
{
    return wait_ns > UINT64_MAX - now_ns ? UINT64_MAX : now_ns + wait_ns;
}

/* For an operation that fits (pipeline_fits()). No member sees it before the next flush. */
static inline void session_submit(struct session *session, struct operation *operation)
{
    pipeline_add(&session->pipeline, session->route.current, operation);
}

/*
 * The short way for new operations: starts their time, and publishes those that are in the queue
 * already. It trusts the latest route_rank(). Any that are left waiting need session_advance().
 */
static inline void session_flush(struct session *session, uint64_t now_ns)
{
    struct pipeline *pipeline = &session->pipeline;
    bool steady = route_is_steady(&session->route);
    if (steady && pipeline->flushed < pipeline->sent)
        session->asked_epoch = session->route.current->epoch;
    pipeline_flush(pipeline, session->route.current, steady,
                   time_after(now_ns, session->timeout_ns));
}

/* Takes the replies that have come, and closes the current link if that has ended. */
void session_receive(struct session *session);

/* Chooses a member, gives up what is overdue, and sends what may be sent. */
void session_advance(struct session *session, uint64_t now_ns);

/* When to advance next if no member rings. A caller that can leave a frozen one looks sooner. */
uint64_t session_due_ns(const struct session *session, uint64_t now_ns);

/* Closes the current link, and gives every operation its outcome. */
void session_give_up(struct session *session);

/* Forgets the query. If a member has it, that link is closed, since a reply might still come. */
void session_cancel_query(struct session *session);

/* Has the current link learn its member's list, if it can be asked now. All has been flushed. */
void session_ask_for_list(struct session *session);

static inline bool session_expects_reply(const struct session *session)
{
    return pipeline_awaits_answers(&session->pipeline) || session->query.state == QUERY_SENT;
}

#endif
