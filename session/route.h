/*
 * Which member a session talks to. Only the current link carries requests. The others show a new
 * leader at once, and are ready for it.
 */
#ifndef BATON_SESSION_ROUTE_H
#define BATON_SESSION_ROUTE_H

#include "common/wire/member.h"
#include "session/link.h"

struct route {
    struct link *current; /* up or ended, or NULL */
    struct link *best;    /* where requests should go once the current one has drained, or NULL */
    struct link *links[MAX_MEMBERS];
    size_t link_count;
    uint64_t silence_ns; /* a member whose pulse stands that long is frozen. Zero for never */
    uint16_t shunned;    /* members to use only if no other is as well connected */
    bool is_shut_out;    /* no link is up, and most members have denied this client a new one */
};

static inline void route_add(struct route *route, struct link *link)
{
    route->links[route->link_count++] = link;
}

/* Looks at the members' pages, and picks the best link. */
void route_rank(struct route *route, uint64_t now_ns);

/* Avoids the link for a while, as a way to the leader that it showed. */
void route_distrust(const struct route *route, struct link *link, uint64_t now_ns);

/* What keeps requests from being answered now. */
struct failure route_obstacle(const struct route *route);

static inline bool route_serves_well(const struct route *route, const struct link *link)
{
    return link->state == LINK_UP && !link->silent && link_leader_epoch(link) != 0 &&
           !has_member(route->shunned, link->member) && !link_is_distrusted(link);
}

static inline bool link_leads(const struct link *link)
{
    return epoch_owner(link->epoch) == link->member;
}

/* Whether the best member that it has is halted by a fork. */
static inline bool route_is_forked(const struct route *route)
{
    const struct link *link = route->current;
    return link != NULL && link == route->best && link_is_forked(link) && !link->silent;
}

/* Whether leader requests should be sent now. */
static inline bool route_is_steady(const struct route *route)
{
    const struct link *link = route->current;
    return link != NULL && link == route->best && link->state == LINK_UP && link->epoch != 0 &&
           !link->silent;
}

#endif
