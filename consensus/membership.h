/*
 * Rule 11: the member lists that matter to one log. A change is proposed only once the one before
 * has committed, so one at most is in doubt.
 *
 * A committed list is a fact, and may be learnt from any peer before its record is in this log.
 * Such a log cannot win under it, since a majority of that list holds the record. In return, a
 * member that is catching up never goes through lists that are long gone.
 */
#ifndef BATON_CONSENSUS_MEMBERSHIP_H
#define BATON_CONSENSUS_MEMBERSHIP_H

#include "common/base/ring.h"
#include "common/wire/configuration.h"

struct membership {
    struct configuration settled; /* known to be committed: whom to talk to */
    struct configuration latest;  /* the same, or the change after it: whose word counts */
    uint64_t end;                 /* the position after the record of `latest`; zero if unknown */
};

static inline bool membership_is_in_doubt(const struct membership *membership)
{
    return membership->latest.version != membership->settled.version;
}

/* Starts over from a list that is committed or provisional. */
void membership_reset(struct membership *membership, const struct configuration *configuration);

/* Takes in the payload of a RECORD_MEMBERS that ends at `end`. */
void membership_apply(struct membership *membership, struct slice payload, uint64_t end);

/* Drops a change whose record reaches beyond `position`. */
void membership_cut(struct membership *membership, uint64_t position);

void membership_settle(struct membership *membership, uint64_t commit_position);

#endif
