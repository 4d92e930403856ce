/* What a member counts and times about itself. The protocol never depends on any of it. */
#ifndef BATON_MEMBER_METER_H
#define BATON_MEMBER_METER_H

#include "common/wire/member.h"

/* Bucket N holds times up to 2 to the power N of these; the last holds the rest. */
#define LATENCY_UNIT_NS ((uint64_t)250)
#define LATENCY_BUCKETS 27

struct latencies {
    uint64_t buckets[LATENCY_BUCKETS];
    uint64_t sum_ns;
};

struct peer_counts {
    uint64_t links; /* times that its link came up */
    uint64_t link_failures;
    uint64_t failed_writes;
    uint64_t suspicions;
};

struct counts {
    uint64_t leader_changes;
    uint64_t grants;
    uint64_t revocations;
    uint64_t pauses;
    struct peer_counts peers[MAX_MEMBERS];
    struct latencies commits;
    struct latencies syncs;
};

enum sample_stage {
    SAMPLE_RESTING,
    SAMPLE_ARMED, /* the next batch will be timed */
    SAMPLE_TIMING,
};

struct meter {
    uint64_t due_ns; /* until then, a step has nothing to do here */
    enum sample_stage stage;
    uint64_t index; /* armed: the tail's. Timing: the entry that must commit */
    uint64_t epoch;
    uint64_t began_ns;
    bool sync_ended;
    uint64_t sync_began_ns;
    struct counts counts;
};

/* Where the log stood after the step before. */
struct progress {
    uint64_t step_began_ns;
    uint64_t leading_epoch; /* or zero */
    uint64_t last_index;
    uint64_t commit_index;
};

/*
 * Opens a step, if `due_ns` has come. Work is timed from the start of the step that began it to the
 * start of the one after its end, so no clock is read.
 */
void meter_sample(struct meter *meter, struct progress progress, uint64_t now_ns);

/* Between steps, when the time is not known. */
static inline void meter_sync_ended(struct meter *meter, uint64_t began_ns)
{
    meter->sync_ended = true;
    meter->sync_began_ns = began_ns;
    meter->due_ns = 0;
}

void latencies_add(struct latencies *latencies, uint64_t ns);

#endif
