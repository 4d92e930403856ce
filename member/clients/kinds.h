/* What each kind of request does, once it is the member's turn to do it. */
#ifndef BATON_MEMBER_CLIENTS_KINDS_H
#define BATON_MEMBER_CLIENTS_KINDS_H

#include "member/clients/requests.h"

/* One request on its way off a session's queue. */
struct intake {
    struct requests *requests;
    struct context *context;
    struct member_session *session;
    struct request request;
    struct slice payload;
    struct proposal proposal; /* a leader request's answer */
    uint64_t end;             /* in the queue: of this request, and of any that are taken with it */
    uint64_t share_end;       /* and of those that may be */
};

static inline bool intake_answer(struct intake *intake, enum reply_status status, uint64_t value)
{
    intake->proposal = replica_answer(intake->context->replica, status, value);
    return true;
}

/* For a request that may have to wait. False if it stays in its queue. */
bool intake_wait(struct intake *intake, bool is_taken);

static inline int intake_via(const struct intake *intake)
{
    return session_asked_via(intake->session, intake->request.origin);
}

/* Each has one of the two functions. */
struct kind {
    /* On the leader: fills in the proposal, or gives false to leave the request in its queue. */
    bool (*take)(struct intake *intake);
    /* On the member that was asked: replies, now or later. */
    void (*serve)(struct intake *intake);
    bool is_audited;
};

/* One that is unknown has neither. */
const struct kind *kind_of(uint16_t number);

#endif
