/* When a route opens and closes its links, and by which way. For route.c only. */
#ifndef BATON_CLIENT_DIAL_H
#define BATON_CLIENT_DIAL_H

#include "client/route.h"
#include "common/wire/member.h"

/* Adds to the route's event descriptor. */
int dial_watch(const struct route *route, int descriptor);
void dial_hang_up(struct route *route, struct link *link, const char *why);

/* Call it when a link has come up. Hangs up that one, or others, if they are of two clusters. */
void dial_drop_rivals(struct route *route, const struct link *greeted);

/* Takes the member's Unix socket if it answers. If not, the link stays down, or on the network. */
void dial_locally(struct route *route, struct link *link);

/* The same for every link that is down, and whether that is due. */
void dial_sockets(struct route *route, uint64_t now_ns);
bool dial_is_due(const struct route *route, uint64_t now_ns);

bool dial_needs_network(struct route *route, uint64_t now_ns);

/* Keeps the timers of links over the network, and opens or closes them as needed. */
void dial_network(struct route *route, uint64_t now_ns);
void dial_tend_greetings(struct route *route, uint64_t now_ns);

static inline bool route_serves_well(const struct route *route, const struct link *link)
{
    return link->state == LINK_UP && !link->silent && link_leader_epoch(link) != 0 &&
           !has_member(route->shunned, link->member) && !link_is_distrusted(link);
}

#endif
