#include "member/meter.h"

#include "consensus/replica.h"

/* Between samples, so that most of a busy leader's steps pay for one comparison. */
#define REST_NS (100 * MICROSECOND)

void latencies_add(struct latencies *latencies, uint64_t ns)
{
    uint64_t units = ns == 0 ? 0 : (ns - 1) / LATENCY_UNIT_NS;
    uint64_t bucket = units == 0 ? 0 : 64 - (uint64_t)__builtin_clzll(units);
    latencies->buckets[min_u64(bucket, LATENCY_BUCKETS - 1)]++;
    latencies->sum_ns += ns;
}

static void time_commit(struct meter *meter, const struct replica *replica, uint64_t now_ns)
{
    const struct log *log = &replica->log;
    if (meter->stage == SAMPLE_RESTING || meter->epoch != replica_promise(replica)) {
        meter->stage = SAMPLE_ARMED;
        meter->epoch = replica_promise(replica);
        meter->index = log->tail.index;
    } else if (meter->stage == SAMPLE_ARMED && log->tail.index > meter->index) {
        meter->stage = SAMPLE_TIMING;
        meter->index = log->tail.index;
        meter->began_ns = replica->now_ns;
    }
    if (meter->stage == SAMPLE_TIMING && log->commit.index >= meter->index) {
        latencies_add(&meter->counts.commits, now_ns - meter->began_ns);
        meter->stage = SAMPLE_RESTING;
        meter->due_ns = now_ns + REST_NS;
    }
}

void meter_sample(struct meter *meter, const struct replica *replica, uint64_t now_ns)
{
    if (meter->sync_ended)
        latencies_add(&meter->counts.syncs, now_ns - meter->sync_began_ns);
    meter->sync_ended = false;
    if (replica->role == ROLE_LEADER) {
        time_commit(meter, replica, now_ns);
    } else {
        meter->stage = SAMPLE_RESTING;
        meter->due_ns = now_ns + REST_NS;
    }
}
