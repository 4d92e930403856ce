/* A member's batond on this host, as a process: finding it, starting it, and seeing it end. */
#ifndef BATON_CLI_PROCESS_H
#define BATON_CLI_PROCESS_H

#include <sys/types.h>

#include "common/config/config.h"

struct process {
    int member;
    pid_t pid;     /* zero if there is none */
    bool tethered; /* it is to die with the thread that starts it */
    char log_path[PATH_MAX];
    off_t log_start; /* where this run's output begins */
};

/*
 * Sets the pid to that of whoever listens on the member's socket, even if it is frozen. This and
 * the next fail if that is another cluster's daemon.
 */
int process_find(struct process *process, const struct config *config, struct error *error);

/* Sets the pid to that of whoever has locked the member's data folder, even without a socket. */
int process_find_by_lock(struct process *process, const struct config *config, struct error *error);

/* The batond beside this executable, or else the bare name, for a search of the PATH. */
void process_daemon_path(char path[PATH_MAX]);

/* Starts batond as a child, in a session of its own, with its output going to its log. */
int process_start(struct process *process, const struct config *config, struct error *error);

/* Copies to standard error the end of what a started process has logged. */
void process_show_log(const struct process *process);

/* For any process, child or not. One that only waits to be reaped has ended. */
bool process_has_ended(const struct process *process);

#endif
