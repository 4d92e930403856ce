/* The owner's end of a command that runs once, in its place, under a supervisor. */
#ifndef BATON_CLI_LOCK_TETHER_H
#define BATON_CLI_LOCK_TETHER_H

#include "cli/command.h"
#include "cli/supervisor/orphans.h"
#include "cli/supervisor/supervisor.h"

enum tether_state {
    TETHER_WAITING, /* for the command to start */
    TETHER_RUNNING,
    /* In the rest, the command and all its descendants are gone. */
    TETHER_DONE,    /* it has exited, could not start, or is not wanted any more */
    TETHER_STOPPED, /* its permit ran out, or tether_cut() */
    TETHER_BROKEN,  /* the supervisor died */
};

struct tether {
    enum tether_state state;
    int status; /* to exit with, once it is done */
    const char *name;
    struct supervisor supervisor; /* its pid is zero once it is reaped */
    struct terminal terminal;
    struct spared spared;
    pid_t group;
    int signals;
};

/* What --ttl says. */
uint64_t tether_ttl(const struct invocation *invocation);

/* Before any thread is started. Ends the program if it cannot. */
void tether_open(struct tether *tether, const struct invocation *invocation,
                 struct supervisor_plan plan);

/*
 * Sleeps until `fd` is readable or there is news, for `wait_ns` at most. A signal that asks us to
 * end goes to the command, or ends the wait for it. Says whether `fd` is readable.
 */
bool tether_wait(struct tether *tether, int fd, uint64_t wait_ns);

/* Kills the command now, whatever state the supervisor is in, and waits until it is gone. */
void tether_cut(struct tether *tether);

/* Once no more permits are sent. */
void tether_close(struct tether *tether);

#endif
