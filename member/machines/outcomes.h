/* The outcomes of the latest commands of this member's own epoch, until their clients have them. */
#ifndef BATON_MEMBER_MACHINES_OUTCOMES_H
#define BATON_MEMBER_MACHINES_OUTCOMES_H

#include "consensus/proposal.h"
#include "kv/store.h"

#define OUTCOMES_KEPT 8192

struct outcomes {
    uint64_t epoch; /* or zero */
    uint64_t taken; /* commands are numbered from zero within it */
    uint64_t applied;
    bool is_late; /* the next has been under way for long */
    struct kv_outcome *ring;
};

static inline bool outcomes_have_room(const struct outcomes *outcomes)
{
    return outcomes->taken - outcomes->applied < OUTCOMES_KEPT / 2;
}

static inline void outcomes_add(struct outcomes *outcomes, const struct kv_outcome *outcome)
{
    outcomes->ring[outcomes->applied++ % OUTCOMES_KEPT] = *outcome;
}

/* As replica_settle(), for AWAIT_OUTCOME. It is never in doubt: a retry finds out sooner. */
enum fate outcomes_settle(const struct outcomes *outcomes, const struct replica *replica,
                          const struct proposal *proposal, struct reply *reply);

#endif
