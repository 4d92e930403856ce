/* A member's batond on this host, as a process: finding it, starting it, and stopping it. */
#ifndef BATON_CLI_BATOND_H
#define BATON_CLI_BATOND_H

#include <sys/types.h>

#include "common/config/config.h"

struct batond {
    int member;
    pid_t pid;             /* zero if there is none */
    bool dies_with_parent; /* with the thread that starts it, to be exact */
    int wait_status;       /* once it is reaped */
    char log_path[PATH_MAX];
    off_t log_start; /* where this run's output begins */
};

/*
 * Sets the pid to that of whoever listens on the member's socket, even if it is frozen. This and
 * the next fail if that is another cluster's daemon.
 */
int batond_find(struct batond *daemon, const struct config *config, struct error *error);

/* Sets the pid to that of whoever has locked the member's data folder, even without a socket. */
int batond_find_by_lock(struct batond *daemon, const struct config *config, struct error *error);

/* Starts batond as a child, in a session of its own, with its output going to its log. */
int batond_start(struct batond *daemon, const struct config *config, struct error *error);

/* Copies to standard error the end of what a started process has logged. */
void batond_show_log(const struct batond *daemon);

/* Asks any daemon, child or not, to stop cleanly, and waits for its end. Reaps nothing. */
int batond_stop(const struct batond *daemon, uint64_t deadline_ns, struct error *error);

/* As waitpid(), for one that was started here. True if it has ended, and then the pid is zero. */
bool batond_reap(struct batond *daemon, int options);

#endif
