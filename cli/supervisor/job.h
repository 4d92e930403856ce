/* One run of a command, with all that it starts: a process group that dies with its parent. */
#ifndef BATON_CLI_SUPERVISOR_JOB_H
#define BATON_CLI_SUPERVISOR_JOB_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define JOB_RUNNING (-1)
#define JOB_CANNOT_RUN 126 /* as a shell has it, and the next */
#define JOB_SIGNALLED 128  /* plus the signal's number */

struct job {
    pid_t group; /* also the command's pid; zero if there is no job */
    int lifeline[2];
    int status;     /* the command's, as a shell has it, or JOB_RUNNING */
    int stopped_by; /* the latest signal that suspended it, for the caller to clear */
};

/* Ends the program with a complaint unless `name` is an executable file, or one on the PATH. */
void job_check_program(const char *name);

/* For the commands that are started from now on. */
bool job_export(const char *name, uint64_t number);

/* On failure there is no job, and errno says why. */
bool job_start(struct job *job, char *const *words);

void job_signal(const struct job *job, int number);

/* Reaps all the caller's ended children. True once the group is gone. */
bool job_reap(struct job *job);

/* After that. Then there is no job. */
void job_end(struct job *job);

#endif
