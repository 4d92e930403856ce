/* Who is alive, judged by scoring each peer's heartbeat counter. */
#ifndef BATON_ELECTION_LIVENESS_H
#define BATON_ELECTION_LIVENESS_H

#include "common/wire/view.h"

struct liveness {
    struct cluster_view view;
    uint16_t changed; /* its counter has moved since the last tick */
    uint16_t lively;  /* and between the two ticks before */
    uint64_t heartbeat_ns;
    uint64_t next_tick_ns;
    uint64_t full_score;
    uint64_t scores[MAX_MEMBERS];
    uint16_t resting; /* those that are not read, nor judged, for so many more heartbeats: */
    uint64_t rests[MAX_MEMBERS];
};

void liveness_init(struct liveness *liveness, int self, uint16_t members, uint64_t heartbeat_ns,
                   uint64_t timeout_ns);

void liveness_set_members(struct liveness *liveness, uint16_t members, uint16_t voters);

/* The peer has left the cluster, and whoever next has its index is somebody else. */
void liveness_forget(struct liveness *liveness, int peer);

/* Takes an untorn reading. One that is older than the last is ignored. */
void liveness_observe(struct liveness *liveness, int peer, const struct beat *beat);

/* The peer crashed or its link broke: it is dead at once, with no timeout. */
void liveness_lose(struct liveness *liveness, int peer);

/* Whether a heartbeat is due. If so, lowers the score of every peer that has been silent. */
bool liveness_tick(struct liveness *liveness, uint64_t now_ns);

/*
 * After a tick: the peers to read now. If nothing is going on under that leader, one that has just
 * shown life is left alone for a while. With NO_MEMBER, none is.
 */
uint16_t liveness_choose_reads(struct liveness *liveness, int quiet_leader);

#endif
