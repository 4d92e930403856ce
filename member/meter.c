#include "member/meter.h"

/* Between samples, so that most of a busy leader's steps pay for one comparison. */
#define REST_NS (100 * MICROSECOND)

void latencies_add(struct latencies *latencies, uint64_t ns)
{
    uint64_t units = ns == 0 ? 0 : (ns - 1) / LATENCY_UNIT_NS;
    uint64_t bucket = units == 0 ? 0 : 64 - (uint64_t)__builtin_clzll(units);
    latencies->buckets[min_u64(bucket, LATENCY_BUCKETS - 1)]++;
    latencies->sum_ns += ns;
}

static void time_commit(struct meter *meter, struct progress progress, uint64_t now_ns)
{
    if (meter->stage == SAMPLE_RESTING || meter->epoch != progress.leading_epoch) {
        meter->stage = SAMPLE_ARMED;
        meter->epoch = progress.leading_epoch;
        meter->index = progress.last_index;
    } else if (meter->stage == SAMPLE_ARMED && progress.last_index > meter->index) {
        meter->stage = SAMPLE_TIMING;
        meter->index = progress.last_index;
        meter->began_ns = progress.step_began_ns;
    }
    if (meter->stage == SAMPLE_TIMING && progress.commit_index >= meter->index) {
        latencies_add(&meter->counts.commits, now_ns - meter->began_ns);
        meter->stage = SAMPLE_RESTING;
        meter->due_ns = now_ns + REST_NS;
    }
}

void meter_sample(struct meter *meter, struct progress progress, uint64_t now_ns)
{
    if (meter->sync_ended)
        latencies_add(&meter->counts.syncs, now_ns - meter->sync_began_ns);
    meter->sync_ended = false;
    if (progress.leading_epoch != 0) {
        time_commit(meter, progress, now_ns);
    } else {
        meter->stage = SAMPLE_RESTING;
        meter->due_ns = now_ns + REST_NS;
    }
}
