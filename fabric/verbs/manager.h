/*
 * The RDMA connection manager: its channel of events, its port, and the calls made through it.
 *
 * It only finds paths. Queue pairs are made on the adapter's own context, and
 * never handed to it, so that no event of its can change who may write.
 */
#ifndef BATON_FABRIC_VERBS_MANAGER_H
#define BATON_FABRIC_VERBS_MANAGER_H

#include <rdma/rdma_cma.h>

#include "fabric/verbs/pair.h"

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

/*
 * Long enough for the manager to repeat a lost request once, which it does after 4.3 s. By itself
 * it would go on trying for a minute.
 */
#define VERBS_CALL_PATIENCE_S 6

/*
 * One link's connection through the manager. The member with the higher index invites the other
 * over the set-up channel, and takes only the call that repeats the invitation's token.
 *
 * Both hang up as soon as they have the path. Hanging up sends a packet, and a link often ends just
 * when there is no route: Soft-RoCE then fails the manager's own queue pair, for the whole host.
 */
struct verbs_call {
    struct rdma_cm_id *id; /* NULL when there is none */
    struct verbs_invitation invitation;
    bool expected;        /* we have invited the peer, and it has yet to call */
    uint64_t deadline_ns; /* of our own call, or 0 if none is under way */

    uint32_t own_pair_number;
    uint32_t peer_pair_number;
    bool has_course;
    struct verbs_path_record record;
};

/* Both need the two pair numbers set. The first fills in `invitation`, and the second uses it. */
void verbs_call_invite(struct verbs_call *call, const struct verbs_manager *manager);
int verbs_call_dial(struct verbs_call *call, const struct verbs_manager *manager,
                    struct error *error);

/* Whether the event is about this call, or is the request that it awaits. */
bool verbs_call_owns(const struct verbs_call *call, const struct verbs_cm_event *cm_event);

/* Takes the next step. It fails if the call has. */
int verbs_call_advance(struct verbs_call *call, const struct verbs_cm_event *cm_event,
                       struct error *error);

/* Hangs up, at any step. */
void verbs_call_close(struct verbs_call *call);

#endif
