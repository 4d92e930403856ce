#include "client/progress.h"

#include "client/follow.h"
#include "common/base/clock.h"
#include "common/wire/member.h"

/* A frozen member rings no doorbell, so a sleeper looks at its pulse, and at deadlines, in ticks.
 */
#define TICK_NS (5 * MILLISECOND)
#define SLOW_TICK_NS (50 * MILLISECOND) /* while only waiting for new entries */
#define RETRY_PAUSE_NS MILLISECOND
#define FORK_GRACE_NS (500 * MILLISECOND) /* to reach a member that has not forked */
#define SPINS_PER_CLOCK_READ 64

static void end_session(struct baton *client, enum cause cause)
{
    struct link *link = client->route.current;
    struct failure failure = {cause, link->member};
    /* Only a closed session's replies are known to have all been taken. */
    if (cause == CAUSE_CLOSED && link_said_farewell(link))
        pipeline_take_back(&client->pipeline, link);
    else
        pipeline_lose(&client->pipeline, link, failure);
    query_lose(&client->query, failure);
    route_drop(&client->route, cause_text(cause));
}

static bool take_local_reply(struct baton *client, struct link *link, const struct reply *reply,
                             struct slice payload)
{
    if (reply->kind == REPLY_STATUS && link->owes_list)
        return follow_take_reply(&client->route, link, reply, payload);
    if (!query_take_reply(&client->query, link, reply, payload))
        return false;
    if (reply->kind == REPLY_STATUS)
        follow_list(&client->route,
                    &((const struct status_report *)client->query.payload)->configuration);
    return true;
}

/* Takes one frame of the `waiting` bytes. False if it makes no sense. */
static bool take_reply(struct baton *client, struct link *link, uint64_t waiting)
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

    if (reply.kind != REPLY_LEADER)
        return take_local_reply(client, link, &reply,
                                ring_slice(&queue->ring, payload_at, reply.length));
    if (reply.status == REPLY_RETRY || reply.status == REPLY_UNKNOWN)
        client->retry_at_ns = clock_now_ns() + RETRY_PAUSE_NS;
    client->lineage = reply.lineage;
    client->era = reply.era;
    return pipeline_take_reply(&client->pipeline, link, &reply);
}

static void take_replies(struct baton *client)
{
    struct link *link = client->route.current;
    uint64_t waiting = link != NULL ? queue_waiting(&link->replies) : 0;
    if (waiting == 0)
        return;
    uint64_t end = link->replies.position + waiting;
    while (link->replies.position != end) {
        if (!take_reply(client, link, end - link->replies.position)) {
            end_session(client, CAUSE_GARBLED);
            return;
        }
    }
    queue_release(&link->replies);
}

/*
 * Appends that are left with a member can never again be called not appended. So it is left only
 * for one that has another leader to pass them to. A member that is still alive keeps those with
 * conditions, since only its answer can turn a false condition into a clear refusal.
 */
static bool should_abandon(const struct baton *client)
{
    const struct pipeline *pipeline = &client->pipeline;
    const struct link *current = client->route.current;
    const struct link *best = client->route.best;
    if (best->silent)
        return false;
    if (!current->silent)
        return best->epoch > max_u64(current->epoch, client->asked_epoch) &&
               pipeline_awaits_only_plain_appends(pipeline);
    return (best->epoch != 0 && epoch_owner(best->epoch) != current->member) ||
           pipeline_slot(pipeline, pipeline->answered)->kind != REQUEST_APPEND;
}

static void move_to_best(struct baton *client)
{
    struct route *route = &client->route;
    if (route->best == NULL || route->best == route->current)
        return;
    if (pipeline_awaits_answers(&client->pipeline)) {
        if (!should_abandon(client))
            return;
        end_session(client, CAUSE_FROZEN);
    } else if (client->query.state == QUERY_SENT) {
        if (!query_may_move(&client->query))
            return;
        end_session(client, CAUSE_NO_ANSWER);
    }
    route->current = route->best;
}

static void expire(struct baton *client, uint64_t now_ns)
{
    struct pipeline *pipeline = &client->pipeline;
    if (!pipeline_is_overdue(pipeline, now_ns))
        return;
    struct failure failure = route_obstacle(&client->route);
    if (pipeline_awaits_answers(pipeline))
        end_session(client, failure.cause);
    else if (failure.cause == CAUSE_NO_ANSWER && client->route.current->needs_resume)
        failure.cause = CAUSE_NO_LEADER;
    while (pipeline_is_overdue(pipeline, now_ns))
        pipeline_give_up(pipeline, failure);
}

/* A fork lasts until an operator acts, so requests do not wait out their time for it. */
static void fail_if_stranded(struct baton *client, uint64_t now_ns)
{
    struct pipeline *pipeline = &client->pipeline;
    const struct route *route = &client->route;
    if (!route_is_forked(route) || pipeline_is_settled(pipeline) ||
        pipeline_awaits_answers(pipeline)) {
        client->stranded_ns = 0;
        return;
    }
    if (client->stranded_ns == 0)
        client->stranded_ns = now_ns;
    if (route->pinned == NO_MEMBER && now_ns < client->stranded_ns + FORK_GRACE_NS)
        return;
    client->stranded_ns = 0;
    while (!pipeline_is_settled(pipeline))
        pipeline_give_up(pipeline, route_obstacle(route));
}

/* Full disks can leave a cluster with no leader, and a trim frees them even without one. */
static bool may_send(const struct baton *client)
{
    const struct route *route = &client->route;
    return route_is_steady(route) ||
           (pipeline_slot(&client->pipeline, client->pipeline.sent)->kind == REQUEST_TRIM &&
            route->current == route->best && route->current->state == LINK_UP &&
            !route->current->silent && !link_is_forked(route->current));
}

static void send_waiting(struct baton *client, uint64_t now_ns)
{
    struct pipeline *pipeline = &client->pipeline;
    struct link *link = client->route.current;
    if (link == NULL)
        return;
    /* A leader that has just refused is asked again after a pause; a new one, at once. */
    if (pipeline->sent < pipeline->submitted && may_send(client) &&
        (link->epoch != client->asked_epoch || now_ns >= client->retry_at_ns)) {
        if (!pipeline_awaits_answers(pipeline))
            client->asked_epoch = link->epoch;
        pipeline_send_held(pipeline, link);
    }
    if (client->query.state == QUERY_WANTED &&
        pipeline_can_write(pipeline, link, request_bytes(client->query.request.length)))
        query_send(&client->query, link);
}

/* Every request has been flushed. A status that the caller has asked for brings the list anyway. */
static void ask_for_list(struct baton *client)
{
    struct link *link = client->route.current;
    if (link == NULL || !follow_wants_list(&client->route, link))
        return;
    bool awaits_status =
        client->query.request.kind == REQUEST_STATUS && client->query.state != QUERY_NONE;
    if (!awaits_status && pipeline_can_write(&client->pipeline, link, request_bytes(0)))
        follow_ask(link);
}

/* Does all that can be done without waiting. Every request has been flushed. */
static void advance(struct baton *client, uint64_t now_ns)
{
    struct route *route = &client->route;
    take_replies(client);
    if (route->current != NULL && route->current->state == LINK_ENDED)
        end_session(client, CAUSE_CLOSED);
    route_rank(route, now_ns);
    move_to_best(client);
    expire(client, now_ns);
    fail_if_stranded(client, now_ns);
    send_waiting(client, now_ns);
    ask_for_list(client);
}

void progress_flush(struct baton *client)
{
    struct pipeline *pipeline = &client->pipeline;
    struct route *route = &client->route;
    struct link *link = route->current;
    if (pipeline->flushed == pipeline->submitted)
        return;

    /* A request given to a member that is already dead would be in doubt for no reason. */
    uint64_t now_ns = clock_now_ns();
    bool looks =
        now_ns >= route->next_look_ns ||
        (link != NULL && (link_member_sleeps(link) || link_leader_epoch(link) != link->epoch));
    if (looks) {
        route_look(route, now_ns);
        route_rank(route, now_ns);
    }
    bool steady = route_is_steady(route);
    if (steady && pipeline->flushed < pipeline->sent)
        client->asked_epoch = route->current->epoch;
    pipeline_flush(pipeline, link, steady, time_after(now_ns, client->timeout_ns));
    if (pipeline->sent < pipeline->submitted)
        advance(client, now_ns);
    else if (looks)
        ask_for_list(client);
}

static void spin_briefly(struct baton *client)
{
    const struct queue *replies = &client->route.current->replies;
    for (int i = 0; i < SPINS_PER_CLOCK_READ && queue_waiting(replies) == 0; i++) {
        cpu_relax();
        queue_prefetch(replies, 0);
    }
}

static bool expects_reply(const struct baton *client)
{
    return pipeline_awaits_answers(&client->pipeline) || client->query.state == QUERY_SENT;
}

static uint64_t tick_ns(const struct baton *client)
{
    if (client->watching)
        return min_u64(max_u64(client->config.timeout_ns / 4, TICK_NS), SLOW_TICK_NS);
    bool only_following = pipeline_is_settled(&client->pipeline) &&
                          client->query.state == QUERY_SENT && route_is_steady(&client->route);
    return only_following ? SLOW_TICK_NS : TICK_NS;
}

static bool has_event_loop(const struct baton *client)
{
    return client->route.epoll >= 0;
}

static bool reaches(struct baton *client, progress_goal *goal)
{
    take_replies(client);
    return goal(client);
}

bool progress_until(struct baton *client, progress_goal *goal, uint64_t wait_ns)
{
    struct route *route = &client->route;
    progress_flush(client);
    if (reaches(client, goal))
        return true;

    uint64_t now_ns = clock_now_ns();
    uint64_t until_ns = time_after(now_ns, wait_ns);
    uint64_t spin_until_ns = client->spins ? spin_renew(&client->spin, now_ns) : 0;
    for (;; now_ns = clock_now_ns()) {
        bool leaving = now_ns >= until_ns;
        if (now_ns >= route->next_look_ns || (leaving && has_event_loop(client)))
            route_look(route, now_ns);
        advance(client, now_ns);
        if (goal(client))
            return true;

        if (leaving) {
            if (!has_event_loop(client) || route_arm(route, tick_ns(client)))
                return false;
        } else if (now_ns < spin_until_ns && expects_reply(client)) {
            spin_briefly(client);
        } else {
            route_sleep(route, min_u64(until_ns - now_ns, tick_ns(client)));
        }
        if (reaches(client, goal))
            return true;
    }
}

void progress_look(struct baton *client)
{
    progress_flush(client);
    uint64_t now_ns = clock_now_ns();
    route_look(&client->route, now_ns);
    advance(client, now_ns);
}

void progress_rest(struct baton *client)
{
    if (!has_event_loop(client))
        return;
    route_disarm(&client->route);
    progress_look(client);
}

void progress_cancel_query(struct baton *client)
{
    if (client->query.state == QUERY_SENT)
        end_session(client, CAUSE_NO_ANSWER);
    client->query.state = QUERY_NONE;
}

enum baton_code progress_end_query(struct baton *client, bool answered)
{
    struct failure failure = route_obstacle(&client->route);
    progress_cancel_query(client);
    if (answered)
        return BATON_OK;
    if (failure.cause == CAUSE_NO_LEADER)
        failure.cause = CAUSE_NO_ANSWER;
    return handle_explain(client, failure_code(failure), failure);
}

bool progress_settled(const struct baton *client)
{
    return pipeline_is_settled(&client->pipeline);
}

bool progress_answered(const struct baton *client)
{
    return client->query.state == QUERY_ANSWERED;
}
