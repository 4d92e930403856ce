#include "client/progress.h"

#include "common/base/clock.h"

/* A frozen member rings no doorbell, so a sleeper looks at its pulse, and at deadlines, in ticks.
 */
#define TICK_NS (5 * MILLISECOND)
#define SLOW_TICK_NS (50 * MILLISECOND) /* while only waiting for new entries */
#define CHECK_EVERY_NS (100 * MILLISECOND)
#define SPINS_PER_CLOCK_READ 64

static void follow_members(struct baton *client)
{
    const struct link *link = client->session.route.current;
    if (link != NULL && dialer_wants_list(&client->dialer, link))
        session_ask_for_list(&client->session);
}

/* Does all that can be done without waiting. Every request has been flushed. */
static void advance(struct baton *client, uint64_t now_ns)
{
    session_receive(&client->session);
    session_advance(&client->session, now_ns);
    follow_members(client);
}

void progress_flush(struct baton *client)
{
    struct session *session = &client->session;
    const struct link *link = session->route.current;
    if (!pipeline_has_unflushed(&session->pipeline))
        return;

    /* A request given to a member that is already dead would be in doubt for no reason. */
    uint64_t now_ns = clock_now_ns();
    bool looks =
        now_ns >= client->dialer.next_look_ns ||
        (link != NULL && (link_member_sleeps(link) || link_leader_epoch(link) != link->epoch));
    if (looks) {
        dialer_look(&client->dialer, now_ns);
        route_rank(&session->route, now_ns);
    }
    session_flush(session, now_ns);
    if (pipeline_has_waiting(&session->pipeline))
        advance(client, now_ns);
    else if (looks)
        follow_members(client);
}

/* Entries may be long in coming, and a reader must not keep a processor from their writer. */
static bool may_spin(struct baton *client, uint64_t now_ns)
{
    if (!client->spins || !session_expects_reply(&client->session))
        return false;
    return client->awaits_entries ? now_ns < client->spin.last_ns + PLAIN_SPIN_NS
                                  : spin_awaits(&client->spin, now_ns);
}

static void spin_briefly(struct baton *client)
{
    const struct queue *replies = &client->session.route.current->replies;
    for (int i = 0; i < SPINS_PER_CLOCK_READ && queue_waiting(replies) == 0; i++) {
        cpu_relax();
        queue_prefetch(replies, 0);
    }
}

static uint64_t tick_ns(const struct baton *client)
{
    if (client->watching)
        return min_u64(max_u64(client->config.timeout_ns / 4, TICK_NS), SLOW_TICK_NS);
    bool only_following = pipeline_is_settled(&client->session.pipeline) &&
                          client->session.query.state == QUERY_SENT &&
                          route_is_steady(&client->session.route);
    return only_following ? SLOW_TICK_NS : TICK_NS;
}

static bool has_event_loop(const struct baton *client)
{
    return client->dialer.epoll >= 0;
}

static bool reaches(struct baton *client, progress_goal *goal)
{
    session_receive(&client->session);
    return goal(client);
}

bool progress_until(struct baton *client, progress_goal *goal, uint64_t wait_ns)
{
    struct dialer *dialer = &client->dialer;
    progress_flush(client);
    if (reaches(client, goal))
        return true;

    uint64_t now_ns = clock_now_ns();
    uint64_t until_ns = time_after(now_ns, wait_ns);
    spin_renew(&client->spin, now_ns);
    for (;; now_ns = clock_now_ns()) {
        bool leaving = now_ns >= until_ns;
        if (now_ns >= dialer->next_look_ns || (leaving && has_event_loop(client)))
            dialer_look(dialer, now_ns);
        advance(client, now_ns);
        if (goal(client))
            return true;

        if (leaving) {
            if (!has_event_loop(client) || dialer_arm(dialer, tick_ns(client)))
                return false;
        } else if (may_spin(client, now_ns)) {
            spin_briefly(client);
        } else {
            dialer_sleep(dialer, min_u64(until_ns - now_ns, tick_ns(client)));
        }
        if (reaches(client, goal))
            return true;
    }
}

void progress_look(struct baton *client)
{
    progress_flush(client);
    uint64_t now_ns = clock_now_ns();
    dialer_look(&client->dialer, now_ns);
    advance(client, now_ns);
}

void progress_rest(struct baton *client)
{
    if (!has_event_loop(client))
        return;
    dialer_disarm(&client->dialer);
    progress_look(client);
}

static bool has_reason_to_wait(const struct route *route, struct patience patience)
{
    if (patience.needs_leader)
        return route_is_steady(route);
    return route->current != NULL && !route->current->silent;
}

/* Every query can be denied, so no caller need look for that. */
static enum baton_code check_role(struct baton *client)
{
    const struct query *query = &client->session.query;
    if (query->reply.status != REPLY_DENIED)
        return BATON_OK;
    return handle_explain(client, BATON_DENIED,
                          (struct failure){cause_of_denial(&query->reply), query->member});
}

enum baton_code progress_await_query(struct baton *client, struct patience patience,
                                     uint64_t *give_up_ns, uint64_t until_ns)
{
    struct session *session = &client->session;
    uint64_t now_ns = clock_now_ns();
    client->awaits_entries = patience.open_ended;
    for (;;) {
        uint64_t wait_ns = time_left(min_u64(until_ns, *give_up_ns), now_ns);
        if (progress_until(client, progress_answered, min_u64(wait_ns, CHECK_EVERY_NS))) {
            session->query.state = QUERY_NONE;
            return check_role(client);
        }
        now_ns = clock_now_ns();
        if (patience.open_ended && has_reason_to_wait(&session->route, patience))
            *give_up_ns = BATON_FOREVER;
        else if (*give_up_ns == BATON_FOREVER)
            *give_up_ns = time_after(now_ns, session->timeout_ns);

        if (now_ns >= *give_up_ns || session->route.is_shut_out) {
            struct failure failure = route_obstacle(&session->route);
            session_cancel_query(session);
            return handle_explain(client, failure_code(failure), failure);
        }
        if (now_ns >= until_ns)
            return BATON_AGAIN;
    }
}

enum baton_code progress_end_query(struct baton *client, bool answered)
{
    struct failure failure = route_obstacle(&client->session.route);
    session_cancel_query(&client->session);
    if (answered)
        return check_role(client);
    if (failure.cause == CAUSE_NO_LEADER)
        failure.cause = CAUSE_NO_ANSWER;
    return handle_explain(client, failure_code(failure), failure);
}

bool progress_settled(const struct baton *client)
{
    return pipeline_is_settled(&client->session.pipeline);
}

bool progress_answered(const struct baton *client)
{
    return client->session.query.state == QUERY_ANSWERED;
}
