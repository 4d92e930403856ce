/* The verbs fabric's insides, for tests that go round it to see what the device itself refuses. */
#ifndef BATON_FABRIC_VERBS_VERBS_H
#define BATON_FABRIC_VERBS_VERBS_H

#include "fabric/open.h"
#include "fabric/verbs/link.h"

struct verbs_fabric {
    struct fabric fabric; /* its descriptor is an epoll set, which outlasts a change of device */
    struct fabric_options options;
    struct verbs_memory memory;
    char beacon_path[PATH_MAX];
    struct verbs_adapter adapter;
    int holder;       /* of the grant on our ring, or NO_MEMBER */
    unsigned touched; /* a bit for each link that may have an event */
    unsigned turn;    /* those of them that have yet to be served in this round */
    struct verbs_link links[MAX_MEMBERS];
};

#endif
