/*
 * Which member a handle talks to.
 *
 * A handle keeps a session with every member on this host, though only the current one carries
 * requests. The others show a new leader at once, and are ready for it. While no member on this
 * host serves it well, it keeps one with every other member too, over the network.
 */
#ifndef BATON_CLIENT_ROUTE_H
#define BATON_CLIENT_ROUTE_H

#include "client/failure.h"
#include "client/link.h"

struct route {
    const struct config *config;
    int pinned;        /* or NO_MEMBER */
    bool opening;      /* inside route_connect() */
    bool network_only; /* may be set before route_connect() */
    struct link links[MAX_MEMBERS];
    size_t link_count;
    struct link *current; /* up or ended, or NULL */
    struct link *best;    /* where requests should go once the current one has drained, or NULL */
    uint16_t shunned;     /* members to use only if no other is as well connected */
    uint64_t next_look_ns;
    uint64_t dialled_ns;
    uint64_t dialled_epoch;
    uint64_t unserved_ns; /* since when no member on this host has served it well, or zero */
    int epoll;            /* for the caller's event loop; -1 until asked for, as is the next */
    int timer;

    uint16_t wanted;   /* the members to dial. Another's session is left to end by itself */
    uint32_t followed; /* the directory's revision that the links go by */
    uint64_t reread_at_ns;
    struct directory directory;
};

/* Uses only `pinned`, unless that is NO_MEMBER. */
void route_init(struct route *route, const struct config *config, int pinned);
void route_close(struct route *route);

/* Dials, and waits until `deadline_ns` at most for a member to answer. Says whether one did. */
bool route_connect(struct route *route, uint64_t deadline_ns);

/* Whether a member has turned this client away, for its secret or its address. */
bool route_was_denied(const struct route *route);

/* Whether a member's socket was another cluster's, and there was no other way to try. */
bool route_met_other_cluster(const struct route *route);

/* Redials and serves the sockets, without waiting. Due again at `next_look_ns`. */
void route_look(struct route *route, uint64_t now_ns);

/* Picks the best link from what shared memory shows. Makes no system call. */
void route_rank(struct route *route, uint64_t now_ns);

/* Ends the current session. */
void route_drop(struct route *route, const char *why);

/* Sleeps until a member has news, or for `wait_ns`. */
void route_sleep(struct route *route, uint64_t wait_ns);

/* The descriptor for an event loop, or -1. */
int route_descriptor(struct route *route);

/* Has the descriptor turn readable on news or after `wait_ns`. False if there already is news. */
bool route_arm(struct route *route, uint64_t wait_ns);
void route_disarm(struct route *route);

/* What keeps requests from being answered now. */
struct failure route_obstacle(const struct route *route);

/* Adds a line to `error` for each socket, saying what was found there. */
void route_list_sockets(const struct route *route, struct error *error);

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
