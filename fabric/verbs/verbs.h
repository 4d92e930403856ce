/* The verbs fabric's insides. Tests use them to go round it, and see what the device refuses. */
#ifndef BATON_FABRIC_VERBS_VERBS_H
#define BATON_FABRIC_VERBS_VERBS_H

#include "fabric/verbs/link.h"

struct verbs_fabric {
    struct fabric fabric; /* its descriptor is an epoll set, which outlasts a change of device */
    struct verbs_local local;
    char beacon_path[PATH_MAX];
    int timer_fd; /* ticks while a call or a look-up is under way, to end a sleep */
    bool ticking;
    uint64_t next_poll_ns;       /* at the manager's events, meanwhile */
    uint64_t next_inspection_ns; /* of the device */
    int holder;                  /* of the grant on our ring, or NO_MEMBER */
    unsigned touched;            /* a bit for each link that may have an event */
    unsigned turn;               /* those of them that have yet to be served in this round */
    struct verbs_link links[MAX_MEMBERS];
};

/* Any call may leave a link with something to report. */
static inline struct verbs_link *verbs_touch(struct verbs_fabric *verbs, int peer)
{
    assert(peer >= 0 && peer < MAX_MEMBERS && peer != verbs->local.options.self);
    verbs->touched |= 1U << peer;
    return &verbs->links[peer];
}

#endif
