/* Holds the answers to leader requests until they are known, and gives them in order. */
#ifndef BATON_MEMBER_CLIENTS_PENDING_H
#define BATON_MEMBER_CLIENTS_PENDING_H

#include "member/clients/session.h"
#include "member/handover.h"

static inline bool pending_has_room(const struct member_session *session)
{
    return session->pending_tail - session->pending_head < SESSION_PENDING;
}

static inline struct pending_run *pending_newest(struct member_session *session)
{
    return &session->pending[(session->pending_tail - 1) % SESSION_PENDING];
}

/* There must be room. If it `may_join` the newest run, and follows on from it, one answer serves.
 */
void pending_add(struct member_session *session, const struct proposal *proposal, uint64_t origin,
                 bool may_join);

void pending_settle(const struct handover *handover, struct member_session *session);

#endif
