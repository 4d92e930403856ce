/*
 * One link's connection through the connection manager. The member with the higher index invites
 * the other over the set-up channel, and takes only the call that repeats the invitation's token.
 *
 * Both hang up as soon as they have the path. Hanging up sends a packet, and a link often ends just
 * when there is no route: Soft-RoCE then fails the manager's own queue pair, for the whole host.
 */
#ifndef BATON_FABRIC_VERBS_CALL_H
#define BATON_FABRIC_VERBS_CALL_H

#include "fabric/verbs/manager.h"
#include "fabric/verbs/pair.h"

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
int verbs_call_invite(struct verbs_call *call, const struct verbs_manager *manager,
                      struct error *error);
int verbs_call_dial(struct verbs_call *call, const struct verbs_manager *manager,
                    struct error *error);

/* Whether the event is about this call, or is the request that it awaits. */
bool verbs_call_owns(const struct verbs_call *call, const struct verbs_cm_event *cm_event);

/* Takes the next step. It fails if the call has. */
int verbs_call_advance(struct verbs_call *call, const struct verbs_cm_event *cm_event,
                       struct error *error);

/* Fails if our call has gone unanswered. The manager itself would go on trying for a minute. */
int verbs_call_check(const struct verbs_call *call, uint64_t now_ns, struct error *error);

/* Hangs up, at any step. */
void verbs_call_close(struct verbs_call *call);

#endif
