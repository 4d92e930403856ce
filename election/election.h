/*
 * Who should lead. All of this is advice, drawn from beats that may be stale: it decides how soon
 * and how calmly a leader is found, while safety rests on the votes and grants in consensus/.
 *
 * The caller keeps its own beat current in `liveness.view.beats`.
 */
#ifndef BATON_ELECTION_ELECTION_H
#define BATON_ELECTION_ELECTION_H

#include "election/liveness.h"

struct election {
    struct liveness liveness;
    uint64_t timeout_ns;
    bool has_failed; /* lately, as a leader or a candidate; the caller keeps this current too */
    bool waiting;    /* could win, and has been giving others their turn since the time below */
    uint64_t waiting_since_ns;
};

enum advice {
    ADVICE_STAY,
    ADVICE_CAMPAIGN,
    ADVICE_STEP_DOWN
};

void election_init(struct election *election, int self, uint16_t members, uint64_t heartbeat_ns,
                   uint64_t timeout_ns);

enum advice election_advise(struct election *election, uint64_t now_ns);

/* The epoch of the live leader or candidate that this member should stand by, or zero. */
uint64_t election_backs(const struct election *election);

/* Whether a live peer is sound and willing to lead. */
bool election_may_succeed(const struct election *election, int peer);

/* The best peer to hand over to, or NO_MEMBER. */
int election_successor(const struct election *election, bool must_be_fit);

#endif
