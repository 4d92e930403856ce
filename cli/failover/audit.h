/*
 * Reading the log back for the ledger to judge.
 *
 * After each round the new entries are read, so that each is looked for after the fault that could
 * have lost it, and before a trim can take it. At the end, every member's own copy is read again.
 */
#ifndef BATON_CLI_FAILOVER_AUDIT_H
#define BATON_CLI_FAILOVER_AUDIT_H

#include "cli/failover/cluster.h"
#include "cli/failover/load.h"

struct audit {
    struct cluster *cluster;
    struct load *load;
    struct baton *client; /* for barriers and trims */
    uint64_t first;       /* the log's next index when the test began */
    uint64_t next;        /* the first that has not been read */
    uint64_t trimmed;     /* the oldest that this test's own trims have left */
};

/* Before the load starts. The caller closes `client`, also after a failure. */
int audit_open(struct audit *audit, struct cluster *cluster, struct load *load,
               struct error *error);

/* A failure of these two is one to read. What they find is in the ledger. */
int audit_round(struct audit *audit, struct error *error);
int audit_finish(struct audit *audit, struct error *error); /* once the load has stopped */

#endif
