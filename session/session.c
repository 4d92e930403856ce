#include "session/session.h"

#define RETRY_PAUSE_NS MILLISECOND
#define FORK_GRACE_NS (500 * MILLISECOND) /* to reach a member that has not forked */

/* A ring in which so many reads in a row are missing has moved, and a new link maps it afresh. */
#define MOVED_RING_MISSES 8

/* With `undone`, the member will do none of the requests that are unanswered now. */
static void close_link(struct session *session, enum cause cause, bool undone)
{
    struct route *route = &session->route;
    struct link *link = route->current;
    struct failure failure = {cause, link->member};
    if (undone)
        pipeline_take_back(&session->pipeline, link);
    else
        pipeline_lose(&session->pipeline, link, failure);
    query_lose(&session->query, failure);
    if (route->best == link)
        route->best = NULL;
    route->current = NULL;
    link->ops->close(link, cause);
}

static bool take_list(struct link *link, const struct reply *reply, struct slice payload)
{
    struct status_report report;
    link->owes_list = false;
    if (!query_read_status(&report, reply, payload))
        return false;
    link->ops->learn(link, &report.configuration);
    return true;
}

static bool take_local_reply(struct session *session, struct link *link, const struct reply *reply,
                             struct slice payload)
{
    if (reply->kind == REPLY_STATUS && link->owes_list)
        return take_list(link, reply, payload);
    if (!query_take_reply(&session->query, link, reply, payload))
        return false;
    const struct status_report *report = session->query.answer;
    if (reply->kind == REPLY_STATUS && reply->status == REPLY_OK && link->ops->learn != NULL)
        link->ops->learn(link, &report->configuration);
    return true;
}

/* A member from before lookups refuses one as it does any request that it does not know. */
static bool refuses_lookup(const struct session *session, const struct reply *reply)
{
    return reply->status == REPLY_INVALID && !pipeline_awaits_answers(&session->pipeline) &&
           session->query.request.kind == REQUEST_LOOKUP;
}

/* Takes one frame of the `waiting` bytes. False if it makes no sense. */
static bool take_reply(struct session *session, struct link *link, uint64_t waiting)
{
    struct queue *queue = &link->replies;
    struct reply reply;
    if (waiting < sizeof reply || waiting > queue->ring.size)
        return false;
    ring_read(&queue->ring, queue->position, &reply, sizeof reply);
    uint64_t bytes = sizeof reply + align8(reply.length);
    if (bytes > waiting)
        return false;
    uint64_t payload_at = queue->position + sizeof reply;
    queue->position += bytes;
    if (reply.kind == REPLY_LEADER && refuses_lookup(session, &reply)) {
        reply.kind = REPLY_LOOKUP;
        reply.tag = session->query.request.sequence;
    }
    if (reply.kind == REPLY_LEADER)
        return pipeline_take_reply(&session->pipeline, link, &reply);
    return take_local_reply(session, link, &reply,
                            ring_slice(&queue->ring, payload_at, reply.length));
}

static bool take_replies(struct session *session, struct link *link)
{
    uint64_t waiting = queue_waiting(&link->replies);
    if (waiting == 0)
        return true;
    uint64_t end = link->replies.position + waiting;
    while (link->replies.position != end) {
        if (!take_reply(session, link, end - link->replies.position))
            return false;
    }
    queue_release(&link->replies);
    return true;
}

void session_receive(struct session *session)
{
    struct link *link = session->route.current;
    if (link == NULL)
        return;
    /* A farewell is read first, since it speaks only for what is unanswered by then. */
    bool ended = link->state == LINK_ENDED;
    bool undone = ended && link_said_farewell(link);
    if (!take_replies(session, link))
        close_link(session, CAUSE_GARBLED, false);
    else if (ended)
        close_link(session, CAUSE_CLOSED, undone);
    else if (link->ring_misses >= MOVED_RING_MISSES && !session_expects_reply(session))
        close_link(session, CAUSE_CLOSED, false);
}

/*
 * Appends that are left with a member can never again be called not appended. So it is left only
 * for one that has another leader to pass them to. A member that is still alive keeps those with
 * conditions, since only its answer can turn a false condition into a clear refusal.
 */
static bool should_abandon(const struct session *session)
{
    const struct pipeline *pipeline = &session->pipeline;
    const struct link *current = session->route.current;
    const struct link *best = session->route.best;
    if (best->silent)
        return false;
    if (!current->silent)
        return best->epoch > max_u64(current->epoch, session->asked_epoch) &&
               pipeline_awaits_only_repeatable(pipeline);
    return (best->epoch != 0 && epoch_owner(best->epoch) != current->member) ||
           pipeline->sequenced_in_flight + pipeline->opaque_in_flight +
                   pipeline->commands_in_flight ==
               0;
}

/* Whether the current link owes nothing any more, or has been closed for the best one. */
static bool leave_current(struct session *session)
{
    if (pipeline_awaits_answers(&session->pipeline)) {
        if (!should_abandon(session))
            return false;
        close_link(session, CAUSE_FROZEN, false);
    } else if (session->query.state == QUERY_SENT) {
        if (!query_may_move(&session->query))
            return false;
        close_link(session, CAUSE_NO_ANSWER, false);
    }
    return true;
}

static void move_to_best(struct session *session)
{
    struct route *route = &session->route;
    if (route->best != NULL && route->best != route->current &&
        (route->current == NULL || leave_current(session)))
        route->current = route->best;
}

/* Closing the link puts all in flight in doubt, which is right only if they fail together. */
static void expire(struct session *session, uint64_t now_ns)
{
    struct pipeline *pipeline = &session->pipeline;
    if (now_ns < pipeline_deadline_ns(pipeline))
        return;
    struct failure failure = route_obstacle(&session->route);
    if (pipeline_awaits_answers(pipeline) && !pipeline->options.independent)
        close_link(session, failure.cause, false);
    else if (failure.cause == CAUSE_NO_ANSWER && session->route.current->needs_resume)
        failure.cause = CAUSE_NO_LEADER;
    while (now_ns >= pipeline_deadline_ns(pipeline))
        pipeline_give_up(pipeline, failure);
}

static void give_up_all(struct pipeline *pipeline, struct failure failure)
{
    while (!pipeline_is_settled(pipeline))
        pipeline_give_up(pipeline, failure);
}

/* A fork lasts until an operator acts, so requests do not wait out their time for it. */
static void fail_if_stranded(struct session *session, uint64_t now_ns)
{
    struct pipeline *pipeline = &session->pipeline;
    bool is_stranded = route_is_forked(&session->route) || session->route.is_shut_out;
    if (!is_stranded || pipeline_is_settled(pipeline) || pipeline_awaits_answers(pipeline)) {
        session->stranded_ns = 0;
        return;
    }
    if (session->stranded_ns == 0)
        session->stranded_ns = now_ns;
    if (!session->pinned && !session->route.is_shut_out &&
        now_ns < session->stranded_ns + FORK_GRACE_NS)
        return;
    session->stranded_ns = 0;
    give_up_all(pipeline, route_obstacle(&session->route));
}

static bool has_sendable(const struct session *session)
{
    const struct pipeline *pipeline = &session->pipeline;
    const struct route *route = &session->route;
    const struct link *link = route->current;
    if (!pipeline_has_waiting(pipeline) || link == NULL)
        return false;
    return route_is_steady(route) ||
           (pipeline_at(pipeline, pipeline->sent)->needs_no_leader && link == route->best &&
            link->state == LINK_UP && !link->silent && !link_is_forked(link));
}

static void send_operations(struct session *session, uint64_t now_ns)
{
    struct pipeline *pipeline = &session->pipeline;
    struct link *link = session->route.current;
    /* A leader that has just turned requests back is asked again after a pause; a new one, at once.
     */
    if (pipeline->turned_back)
        session->retry_at_ns = now_ns + RETRY_PAUSE_NS;
    pipeline->turned_back = false;
    if (!has_sendable(session) ||
        (link->epoch == session->asked_epoch && now_ns < session->retry_at_ns))
        return;
    if (!pipeline_awaits_answers(pipeline))
        session->asked_epoch = link->epoch;
    pipeline_send(pipeline, link);
}

static bool can_write(struct session *session, uint32_t payload_length)
{
    struct link *link = session->route.current;
    return link != NULL &&
           pipeline_can_write(&session->pipeline, link, request_bytes(payload_length));
}

void session_advance(struct session *session, uint64_t now_ns)
{
    const struct link *link = session->route.current;
    route_rank(&session->route, now_ns);
    if (pipeline_has_unflushed(&session->pipeline))
        session_flush(session, now_ns);
    if (link != NULL && link->state == LINK_ENDED)
        session_receive(session);
    move_to_best(session);
    expire(session, now_ns);
    fail_if_stranded(session, now_ns);
    send_operations(session, now_ns);
    if (session->query.state == QUERY_WANTED && can_write(session, session->query.request.length))
        query_send(&session->query, session->route.current);
    if (session->pinned && !session->takes_no_detour && session->route.current != NULL)
        link_say_cannot_move(session->route.current);
}

/* A member rings for replies, but not when it makes room in the queue, or a pause is over. */
uint64_t session_due_ns(const struct session *session, uint64_t now_ns)
{
    bool is_held_up = (has_sendable(session) && !pipeline_awaits_answers(&session->pipeline)) ||
                      (session->query.state == QUERY_WANTED && session->route.current != NULL);
    return min_u64(pipeline_deadline_ns(&session->pipeline),
                   is_held_up ? now_ns + RETRY_PAUSE_NS : UINT64_MAX);
}

void session_give_up(struct session *session)
{
    struct link *link = session->route.current;
    pipeline_flush(&session->pipeline, link, false, 0);
    if (link != NULL)
        link->state = LINK_ENDED;
    session_receive(session);
    give_up_all(&session->pipeline, (struct failure){CAUSE_NO_MEMBER, NO_MEMBER});
    session->query.state = QUERY_NONE;
}

void session_cancel_query(struct session *session)
{
    if (session->query.state == QUERY_SENT)
        close_link(session, CAUSE_NO_ANSWER, false);
    session->query.state = QUERY_NONE;
}

/* A status that the caller has asked for brings the list anyway. */
void session_ask_for_list(struct session *session)
{
    const struct query *query = &session->query;
    if ((query->request.kind == REQUEST_STATUS && query->state != QUERY_NONE) ||
        !can_write(session, 0))
        return;
    struct link *link = session->route.current;
    struct request request = {.kind = REQUEST_STATUS};
    link->asked_version = link_configuration_version(link);
    link->owes_list = true;
    queue_put(&link->requests, &request, sizeof request);
    link_publish(link);
}
