/*
 * The process that starts and stops the command of `baton lead`, `baton lock` or `baton kv
 * register`, one run at a time.
 *
 * It is apart from the one that talks to the cluster, its owner, so that it can still stop the
 * command when that one is suspended or killed. It prints nothing, since printing can block.
 */
#ifndef BATON_CLI_SUPERVISOR_SUPERVISOR_H
#define BATON_CLI_SUPERVISOR_SUPERVISOR_H

#include "cli/supervisor/terminal.h"

#define PERMIT_NEVER UINT64_MAX
#define TURN_UNKNOWN (-1)

/* Each replaces the one before. Its times are of clock_boot_ns(), and follow each other. */
struct permit {
    uint64_t run;      /* the epoch or token for which the command should run, or zero */
    uint64_t until_ns; /* then it gets SIGTERM */
    uint64_t kill_ns;  /* then SIGKILL, even if its grace is not over */
    uint64_t
        fatal_ns; /* then the kernel kills a supervisor that has yet to do so, and with it all */
    int64_t lease;
};

/* Its calls are made in the supervisor, on a copy of what the owner had. Each may be NULL. */
struct supervisor_plan {
    char *const *words;
    uint64_t grace_ns;
    /*
     * The command stands in for the owner: it runs once, may use the owner's terminal, is killed
     * at once if that dies, and leaves no descendant behind.
     */
    const struct terminal *tied_to;

    const void *context;
    /* Gives zero if a run may begin, or else a process that is in its way, or TURN_UNKNOWN. */
    pid_t (*take_turn)(const void *context, uint64_t run);
    void (*end_turn)(const void *context);
    bool (*export)(const struct permit *permit);
    /* The owner and the command are gone, and the last permit named a lease. */
    void (*revoke)(const void *context, int64_t lease);
};

struct supervisor {
    pid_t pid;
    int socket; /* readable when there is a report */
};

enum supervisor_event {
    SUPERVISOR_NO_REPORT,
    SUPERVISOR_WAITING,      /* value: the pid that take_turn() gave */
    SUPERVISOR_STARTED,      /* value: the command's pid */
    SUPERVISOR_CANNOT_START, /* value: an errno. That run gets no other start */
    SUPERVISOR_KILLING,      /* the grace time is over */
    SUPERVISOR_STOPPED,
    SUPERVISOR_EXITED, /* by itself. Value: its status. That run gets no other start */
    SUPERVISOR_GONE,
};

struct supervisor_report {
    enum supervisor_event event;
    int value;
    uint64_t run;
};

/* Blocks the signals that ask the owner to end, and gives a signalfd for them, or -1. */
int supervisor_catch_signals(void);

/* Forks, so the caller must have no threads yet. */
bool supervisor_start(struct supervisor *supervisor, const struct supervisor_plan *plan);

/* None of the next four blocks. */
void supervisor_permit(const struct supervisor *supervisor, struct permit permit);
void supervisor_forward(const struct supervisor *supervisor, int signal_number);

/* The supervisor stops the command, and exits. */
void supervisor_stop(const struct supervisor *supervisor);

/* After SUPERVISOR_GONE, only supervisor_reap() is left to do. */
struct supervisor_report supervisor_receive(const struct supervisor *supervisor);

/* False if the supervisor did not end in good order. */
bool supervisor_reap(const struct supervisor *supervisor);

#endif
