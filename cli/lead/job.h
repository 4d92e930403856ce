/* One run of the command of `baton lead`, with all that it starts: a process group. */
#ifndef BATON_CLI_LEAD_JOB_H
#define BATON_CLI_LEAD_JOB_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define JOB_CANNOT_RUN 126 /* as a shell has it */
#define JOB_RUNNING (-1)

struct job {
    pid_t group; /* also the command's pid; zero if there is no job */
    int lifeline;
    int status; /* the command's, as a shell has it, or JOB_RUNNING */
};

/* Whether `name` is an executable file, or one on the PATH. */
bool job_can_find(const char *name);

/*
 * Starts `words` with BATON_EPOCH and BATON_NODE set. If the caller dies, so does the group. On
 * failure there is no job, and errno says why.
 */
bool job_start(struct job *job, char *const *words, uint64_t epoch);

void job_signal(const struct job *job, int number);

/* Reaps all the caller's ended children. True once the group is gone, and then there is no job. */
bool job_reap(struct job *job);

#endif
