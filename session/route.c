#include "session/route.h"

/* Each try of a way that is still bad costs a few timeouts, so tries are kept far apart. */
#define DISTRUST_NS (10 * SECOND)
#define DISTRUST_TIMEOUTS 20

void route_distrust(const struct route *route, struct link *link, uint64_t now_ns)
{
    link->failed_epoch = link->epoch;
    link->forgive_at_ns = now_ns + max_u64(DISTRUST_NS, DISTRUST_TIMEOUTS * route->silence_ns);
}

static bool is_silent(const struct route *route, const struct link *link, uint64_t now_ns)
{
    if (link->is_remote)
        return link->ops->is_silent(link, now_ns, route->silence_ns);
    return route->silence_ns != 0 && now_ns >= link->pulse_changed_ns + route->silence_ns;
}

static void observe(const struct route *route, struct link *link, uint64_t now_ns)
{
    uint64_t pulse = atomic_load_explicit(&link->page->pulse, memory_order_relaxed);
    if (pulse != link->pulse || link->pulse_changed_ns == 0) {
        link->pulse = pulse;
        link->pulse_changed_ns = now_ns;
    }
    link->silent = is_silent(route, link, now_ns);
    uint64_t epoch = link_leader_epoch(link);
    if (epoch == 0 && link->epoch != 0)
        route_distrust(route, link, now_ns);
    else if (now_ns >= link->forgive_at_ns)
        link->failed_epoch = 0;
    link->epoch = epoch;
}

static bool outranks(const struct route *route, const struct link *link, const struct link *other)
{
    if (link->silent != other->silent)
        return other->silent;
    if (link_is_forked(link) != link_is_forked(other))
        return link_is_forked(other);
    if (!link->is_remote && other->is_remote)
        return route_serves_well(route, link) || !route_serves_well(route, other);
    if (link->is_remote && !other->is_remote)
        return !route_serves_well(route, other) && route_serves_well(route, link);
    if (link->epoch != other->epoch)
        return link->epoch > other->epoch;
    if (has_member(route->shunned, link->member) != has_member(route->shunned, other->member))
        return has_member(route->shunned, other->member);
    if (link_is_distrusted(link) != link_is_distrusted(other))
        return link_is_distrusted(other);
    return link_leads(link);
}

void route_rank(struct route *route, uint64_t now_ns)
{
    struct link *best = NULL;
    for (size_t i = 0; i < route->link_count; i++) {
        struct link *link = route->links[i];
        if (link->state != LINK_UP)
            continue;
        observe(route, link, now_ns);
        if (best == NULL || outranks(route, link, best) ||
            (link == route->current && !outranks(route, best, link)))
            best = link;
    }
    route->best = best;
}

struct failure route_obstacle(const struct route *route)
{
    const struct link *link = route->current;
    if (link == NULL)
        return (struct failure){route->is_shut_out ? CAUSE_SHUT_OUT : CAUSE_NO_MEMBER, NO_MEMBER};
    if (link->silent)
        return (struct failure){CAUSE_FROZEN, link->member};
    if (link_is_forked(link))
        return (struct failure){CAUSE_FORKED, link->member};
    return (struct failure){link->epoch == 0 ? CAUSE_NO_LEADER : CAUSE_NO_ANSWER, link->member};
}
