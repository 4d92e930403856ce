/* One failover: a fault hits the leader under load, another takes over, and the first returns. */
#ifndef BATON_CLI_FAILOVER_ROUND_H
#define BATON_CLI_FAILOVER_ROUND_H

#include "cli/failover/cluster.h"
#include "cli/failover/load.h"

extern const char *const fault_names[FAULT_KINDS];

struct round {
    enum fault fault;
    int victim;
    int successor;
    uint64_t injected_ns;
    uint64_t gap_ns; /* from then until the client saw the successor's first commit */
};

/* Injects the round's `fault` and fills in the rest. The cluster has settled when it succeeds. */
int round_run(struct round *round, struct cluster *cluster, struct load *load, struct error *error);

#endif
