/*
 * Lends the caller's terminal to a job, which has a process group of its own. That happens only
 * once the job tries to use it, since the rest of the caller's pipeline or script then loses it.
 * The caller has SIGTTOU blocked.
 */
#ifndef BATON_CLI_SUPERVISOR_TERMINAL_H
#define BATON_CLI_SUPERVISOR_TERMINAL_H

#include "cli/supervisor/job.h"

struct terminal {
    int fd;      /* -1 if there is none */
    pid_t owner; /* the process group that the user's shell knows */
};

struct terminal terminal_open(void);

/* Has the job go on, if the terminal has suspended it. In the background it has to wait. */
void terminal_serve(const struct terminal *terminal, struct job *job);

void terminal_take_back(const struct terminal *terminal, pid_t group);

#endif
