/* A scratch cluster's folders, which go away even if this process is killed. */
#ifndef BATON_CLI_FAILOVER_FOLDERS_H
#define BATON_CLI_FAILOVER_FOLDERS_H

#include <sys/types.h>

#include "common/config/config.h"

struct folders {
    char data[PATH_MAX];    /* on disk; empty until it is made, as is the next */
    char runtime[PATH_MAX]; /* on tmpfs */
    pid_t sweeper;          /* the process that removes them once `lifeline` closes, or zero */
    int lifeline;
};

/* `folders` starts as zeros. Call it before any thread is started. */
int folders_make(struct folders *folders, const struct config *real, struct error *error);

/* Also after a failure to make them. */
void folders_remove(struct folders *folders, bool keep_data);

#endif
