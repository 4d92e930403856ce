/*
 * Who should lead. All of this is advice, drawn from beats that may be stale: it decides how soon
 * and how calmly a leader is found, while safety rests on the votes and grants in consensus/.
 *
 * The caller keeps its own beat current in `liveness.beats`.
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

/* The highest promise in any beat seen. */
uint64_t election_highest_promise(const struct election *election);

/* The highest that any peer has seen: its next campaign will be above that, whoever made it. */
uint64_t election_highest_rumour(const struct election *election);

/* Whether a live peer is sound and willing to lead. */
bool election_may_succeed(const struct election *election, int peer);

/* The best peer to hand over to, or NO_MEMBER. */
int election_successor(const struct election *election, bool must_be_fit);

/* The live members with that standing, this one included. */
uint16_t election_standing(const struct election *election, enum standing standing);

/* Rule 8: the live members whose logs ended in a damaged write. */
uint16_t election_in_doubt(const struct election *election);

enum recovery_advice {
    RECOVERY_POSSIBLE,
    RECOVERY_NOT_NEEDED, /* there is a leader, or can be one without it */
    RECOVERY_NO_MAJORITY,
};

/* Rule 10. `source` becomes the live member with the best log, which would be the candidate. */
enum recovery_advice election_advise_recovery(const struct election *election, int *source);

/* Above this lies no promise of a member whose beat has been seen, even one that it forgot. */
uint64_t election_highest_ceiling(const struct election *election);

/* Rule 9: what a blank member may become. It stays blank until it has heard from everybody. */
enum standing election_first_standing(const struct election *election);

#endif
