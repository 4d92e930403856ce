/* A leader lets a successor catch up, and then asks it to campaign. */
#ifndef BATON_MEMBER_HANDOVER_H
#define BATON_MEMBER_HANDOVER_H

#include "election/election.h"
#include "member/context.h"

struct handover {
    struct context *context;
    const struct election *election;
    int successor; /* NO_MEMBER unless one is under way */
    uint64_t epoch;
    uint64_t ends_ns;
    uint64_t next_ns; /* one that failed is not tried again at once */
    bool is_asked;
    bool is_draining; /* appends wait, so that the successor can catch up */
};

/* To a live, sound peer. The second leaves a pause after a failure. */
void handover_begin(struct handover *handover, int successor);
void handover_try(struct handover *handover, int successor);

void handover_tend(struct handover *handover);
void handover_end(struct handover *handover);

/* Whether this leader means to stay one. */
static inline bool handover_leader_stays(const struct handover *handover)
{
    return handover->successor == NO_MEMBER && handover->context->stop == STOP_NOT_ASKED;
}

#endif
