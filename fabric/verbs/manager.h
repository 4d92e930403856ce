/*
 * The RDMA connection manager: one channel for its events, and the port on which calls are taken.
 *
 * It only finds paths. Queue pairs are made on the adapter's own context, and
 * never handed to it, so that no event of its can change who may write.
 */
#ifndef BATON_FABRIC_VERBS_MANAGER_H
#define BATON_FABRIC_VERBS_MANAGER_H

#include <rdma/rdma_cma.h>

#include "fabric/verbs/route.h"
#include "fabric/verbs/wire.h"

struct verbs_manager {
    struct rdma_event_channel *channel; /* NULL while closed */
    struct rdma_cm_id *listener;
    struct sockaddr_storage address; /* the listener's */
};

/* A copy of an event, which needs no acknowledging. */
struct verbs_cm_event {
    enum rdma_cm_event_type kind;
    struct rdma_cm_id *id;
    int status;
    uint32_t pair_number; /* of the other end, in a request or a response */
    struct verbs_token token;
};

/*
 * Listens on the fabric's port of the member's address, which must be on the route's device. The
 * channel's descriptor joins `epoll_fd` until the manager is closed.
 */
int verbs_manager_open(struct verbs_manager *manager, const struct sockaddr_storage *member,
                       const struct verbs_route *route, int epoll_fd, struct error *error);

/* Only after every call is closed. Fine if it is closed already. */
void verbs_manager_close(struct verbs_manager *manager, int epoll_fd);

/* Only for a device that is being removed, and just before closing. */
void verbs_manager_release_device(const struct verbs_manager *manager);

/* Never blocks. */
bool verbs_manager_next(const struct verbs_manager *manager, struct verbs_cm_event *cm_event);

/* Turns down a request, and frees it. */
void verbs_manager_refuse(struct rdma_cm_id *request);

struct verbs_address verbs_manager_address(const struct verbs_manager *manager);

#endif
