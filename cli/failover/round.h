/* One failover: a fault strikes the leader under load, another takes over, and the first returns.
 */
#ifndef BATON_CLI_FAILOVER_ROUND_H
#define BATON_CLI_FAILOVER_ROUND_H

#include "cli/failover/load.h"
#include "cli/failover/subject.h"

struct round {
    enum fault fault;
    int victim;
    int successor;
    uint64_t struck_ns;
    uint64_t gap_ns; /* from then until the client saw the successor's first commit */
};

/* Plays the round's `fault` and fills in the rest. The cluster has settled when it succeeds. */
int round_play(struct round *round, struct subject *subject, struct load *load,
               struct error *error);

#endif
