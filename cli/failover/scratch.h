/* A cluster of this process's own children, which with its folders ends when this process does. */
#ifndef BATON_CLI_FAILOVER_SCRATCH_H
#define BATON_CLI_FAILOVER_SCRATCH_H

#include "cli/batond.h"

struct scratch {
    char data[PATH_MAX];    /* its folder on disk; empty until it is made, as is the next */
    char runtime[PATH_MAX]; /* on tmpfs */
    pid_t sweeper;          /* the process that removes them once `lifeline` closes, or zero */
    int lifeline;
    struct config config;
    int port_claim;  /* keeps other failover tests off its ports until it is closed; or -1 */
    bool started;    /* some daemon has run, so there are logs */
    uint16_t killed; /* the members that were sent SIGKILL, and are not yet reaped */
    struct batond daemons[MAX_MEMBERS]; /* by index */
};

/* `scratch` starts as zeros. Makes its files, before any thread is started. */
int scratch_prepare(struct scratch *scratch, const struct config *real, struct error *error);

/* Starts every member that is down, without waiting. Only for the main thread. */
int scratch_start(struct scratch *scratch, struct error *error);

void scratch_signal(struct scratch *scratch, int member, int number);

/* Waits for a member that was sent SIGKILL to be gone. */
void scratch_reap(struct scratch *scratch, int member);

/* Fails if a daemon has ended by itself, and shows the end of its log. */
int scratch_check(struct scratch *scratch, struct error *error);

/* Stops the daemons, and fails unless each of them stops cleanly in time. */
int scratch_stop(struct scratch *scratch, uint64_t timeout_ns, struct error *error);

/* Kills whatever still runs, and removes the files: all, or all but the data folder. */
void scratch_remove(struct scratch *scratch, bool keep_logs);

#endif
