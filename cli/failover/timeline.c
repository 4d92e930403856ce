#include "cli/failover/timeline.h"

#include "common/base/bounds.h"

/* Wider than the load's tick, so that an empty bin means a stall. */
#define FIRST_BIN_NS (4 * MILLISECOND)

void timeline_start(struct timeline *timeline, uint64_t now_ns)
{
    *timeline = (struct timeline){.start_ns = now_ns, .bin_ns = FIRST_BIN_NS};
}

static void widen(struct timeline *timeline)
{
    uint64_t *commits = timeline->commits;
    for (size_t i = 0; i < TIMELINE_BINS; i++)
        commits[i] = 2 * i < TIMELINE_BINS ? commits[2 * i] + commits[2 * i + 1] : 0;
    timeline->bin_ns *= 2;
}

void timeline_add(struct timeline *timeline, uint64_t now_ns, uint64_t commits)
{
    uint64_t elapsed_ns = now_ns - timeline->start_ns;
    while (elapsed_ns / timeline->bin_ns >= TIMELINE_BINS)
        widen(timeline);
    size_t bin = elapsed_ns / timeline->bin_ns;
    timeline->commits[bin] += commits;
    timeline->used = bin + 1;
}
