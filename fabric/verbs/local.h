/* This member's end of every link: its route, its device, and its port at the manager. */
#ifndef BATON_FABRIC_VERBS_LOCAL_H
#define BATON_FABRIC_VERBS_LOCAL_H

#include "fabric/open.h"
#include "fabric/verbs/adapter.h"
#include "fabric/verbs/manager.h"

struct verbs_local {
    struct fabric_options options;
    struct verbs_memory memory;
    int epoll_fd;

    struct verbs_route route; /* as last found */
    struct verbs_adapter adapter;
    struct verbs_manager manager;
    struct error no_manager; /* why it is closed, or else empty */
};

/* Finds the route afresh, and says whether what is open still serves it. */
int verbs_local_locate(struct verbs_local *local, bool *moved, struct error *error);

/* Opens whatever the route needs and is closed. The manager is optional unless it was asked for. */
int verbs_local_open(struct verbs_local *local, struct error *error);

/* Only after every link is detached. Fine if it is closed already. */
void verbs_local_close(struct verbs_local *local);

/* The ways by which this end can and may connect: a mask of enum verbs_method. */
uint32_t verbs_local_methods(const struct verbs_local *local);

#endif
