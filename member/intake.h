/* One request on its way off a session's queue. */
#ifndef BATON_MEMBER_INTAKE_H
#define BATON_MEMBER_INTAKE_H

#include "member/state.h"

struct intake {
    struct member *node;
    struct member_session *session;
    struct request request;
    struct slice payload;
    struct pending *run; /* the latest made in this step, which a next append may join */
};

/* The caller has made sure that the session has room for one more. */
struct pending *intake_add_pending(struct intake *intake, uint16_t kind);

/* Goes through the pending list, so that it does not overtake earlier answers. Gives true. */
bool intake_answer_in_turn(struct intake *intake, enum reply_status status, uint64_t value);

/* appends.c. False if the request has to stay in the queue for now. */
bool appends_take(struct intake *intake);

#endif
