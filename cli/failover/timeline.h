/* Commits over time, in fixed space: as a run goes on, the bins grow wider. */
#ifndef BATON_CLI_FAILOVER_TIMELINE_H
#define BATON_CLI_FAILOVER_TIMELINE_H

#include <stddef.h>
#include <stdint.h>

#define TIMELINE_BINS 1024

struct timeline {
    uint64_t start_ns;
    uint64_t bin_ns;
    size_t used;
    uint64_t commits[TIMELINE_BINS];
};

void timeline_start(struct timeline *timeline, uint64_t now_ns);
void timeline_add(struct timeline *timeline, uint64_t now_ns, uint64_t commits);

#endif
