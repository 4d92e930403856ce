/*
 * Keeps a handle's links open, and waits on their sockets.
 *
 * A handle has a link to every member on this host. While none of those serves it well, it has one
 * to every other member too, over the network.
 */
#ifndef BATON_CLIENT_DIALER_H
#define BATON_CLIENT_DIALER_H

#include <baton.h>

#include "client/remote/remote.h"
#include "client/transport.h"

struct dialer {
    const struct config *config;
    struct route *route;
    int pinned;        /* or NO_MEMBER */
    bool opening;      /* inside dialer_connect() */
    bool network_only; /* may be set before dialer_connect(), as may the next */
    struct identification identification;
    uint64_t next_look_ns;
    uint64_t dialled_ns;
    uint64_t dialled_epoch;
    uint64_t unserved_ns; /* since when no member on this host has served it well, or zero */
    int epoll;            /* for the caller's event loop; -1 until asked for, as is the next */
    int timer;

    uint16_t wanted;   /* the members to dial. Another's link is left to end by itself */
    uint32_t followed; /* the directory's revision that the links go by */
    uint64_t reread_at_ns;
    struct directory directory;
    struct remote_device device;
    struct transport transports[MAX_MEMBERS]; /* of the route's links, in their order */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first use of `transport` declares it */
#define FOR_TRANSPORTS(transport, dialer)                                       \
    for (__typeof__(&(dialer)->transports[0]) transport = (dialer)->transports; \
         (transport) < (dialer)->transports + (dialer)->route->link_count; (transport)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Fills an empty route. Uses only `pinned`, unless that is NO_MEMBER. */
void dialer_init(struct dialer *dialer, struct route *route, const struct config *config,
                 int pinned);
void dialer_close(struct dialer *dialer);

/* Dials, and waits until `deadline_ns` at most for a member to answer. Says whether one did. */
bool dialer_connect(struct dialer *dialer, uint64_t deadline_ns);

/*
 * BATON_DENIED if a member has turned this client away, for its user or its secret. Else
 * BATON_BAD_CONFIG if a socket was another cluster's with no other way to try, or
 * BATON_UNREACHABLE.
 */
enum baton_code dialer_why_unconnected(const struct dialer *dialer);

/* Whether a member has turned this client away for having too many. */
bool dialer_found_crowd(const struct dialer *dialer);

/* Keeps the links in step with a member's list of members. */
void dialer_learn(struct dialer *dialer, const struct configuration *configuration);

/* Whether the link's member has a list that it should be asked for. A pinned handle needs none. */
static inline bool dialer_wants_list(const struct dialer *dialer, const struct link *link)
{
    uint32_t shown = link_configuration_version(link);
    return shown != dialer->directory.version && shown != link->asked_version && shown != 0 &&
           !link->owes_list && !link_is_forked(link) && dialer->pinned == NO_MEMBER;
}

/* Redials and serves the sockets, without waiting. Due again at `next_look_ns`. */
void dialer_look(struct dialer *dialer, uint64_t now_ns);

/* Sleeps until a member has news, or for `wait_ns`. */
void dialer_sleep(struct dialer *dialer, uint64_t wait_ns);

/* The descriptor for an event loop, or -1. */
int dialer_descriptor(struct dialer *dialer);

/* Has the descriptor turn readable on news or after `wait_ns`. False if there already is news. */
bool dialer_arm(struct dialer *dialer, uint64_t wait_ns);
void dialer_disarm(struct dialer *dialer);

#endif
