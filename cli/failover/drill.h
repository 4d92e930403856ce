/*
 * The lock drill: it kills and freezes whoever holds a lock, and checks the tokens in the log. It
 * is a process of its own, so that it can fork contenders while the test has threads.
 */
#ifndef BATON_CLI_FAILOVER_DRILL_H
#define BATON_CLI_FAILOVER_DRILL_H

#include <stdatomic.h>

#include "cli/failover/cluster.h"
#include "cli/histogram.h"

#define MAX_CONTENDERS 200

enum holder_fault {
    HOLDER_KILL,
    HOLDER_FREEZE,
    HOLDER_FAULT_KINDS
};

/* In memory that both processes share. The test reads it once the drill has ended. */
struct drill {
    pid_t pid;
    atomic_bool must_stop; /* after this round */
    uint64_t rounds;
    struct histogram handovers[HOLDER_FAULT_KINDS]; /* from the fault until the next holds, in ns */
    uint64_t appends;                               /* that were found in the log */
    uint64_t fenced;                                /* old holders whose append was refused */
    bool passed;
    struct error failure;
};

/*
 * Before any thread is started. Beside faults of the leader it goes on until it is told to stop,
 * and otherwise for the plan's rounds. NULL after a failure.
 */
struct drill *drill_start(const struct cluster *cluster, struct error *error);

/* Never waits. Once it has said yes, do not ask again. */
bool drill_has_ended(const struct drill *drill);

void drill_free(struct drill *drill);

#endif
