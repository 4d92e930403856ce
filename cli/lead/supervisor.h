/*
 * The process that starts and stops the command of `baton lead`, one run at a time.
 *
 * It is apart from the one that watches the cluster, so that it can still stop the command when
 * that one is suspended or killed. It prints nothing, since printing can block.
 */
#ifndef BATON_CLI_LEAD_SUPERVISOR_H
#define BATON_CLI_LEAD_SUPERVISOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "cli/lead/run_lock.h"
#include "common/base/bounds.h"

#define SUPERVISOR_LEASE_NS SECOND /* the command is stopped if no renewal comes for so long */
#define JOB_CANNOT_RUN 126         /* as a shell has it */

struct supervisor {
    pid_t pid;
    int socket; /* readable when there is a report */
};

enum supervisor_event {
    SUPERVISOR_NO_REPORT,
    SUPERVISOR_WAITING,      /* value: the pid of another supervisor, which runs the same command */
    SUPERVISOR_STARTED,      /* value: the command's pid */
    SUPERVISOR_CANNOT_START, /* value: an errno. That epoch gets no other run */
    SUPERVISOR_KILLING,      /* the grace time is over */
    SUPERVISOR_STOPPED,
    SUPERVISOR_EXITED, /* by itself. Value: its status. That epoch gets no other run */
    SUPERVISOR_GONE,
};

struct supervisor_report {
    enum supervisor_event event;
    int value;
    uint64_t epoch;
};

/* Forks. The caller has blocked the signals that should not end the supervisor. */
bool supervisor_start(struct supervisor *supervisor, char *const *words, struct run_lock lock,
                      uint64_t grace_ns);

/* The command should be running for `epoch`, or not at all if that is zero. Never blocks. */
void supervisor_renew(const struct supervisor *supervisor, uint64_t epoch);

/* The supervisor stops the command, and exits. Never blocks. */
void supervisor_stop(const struct supervisor *supervisor);

/* Never blocks. After SUPERVISOR_GONE, only supervisor_reap() is left to do. */
struct supervisor_report supervisor_receive(const struct supervisor *supervisor);

/* False if the supervisor did not end in good order. */
bool supervisor_reap(const struct supervisor *supervisor);

#endif
