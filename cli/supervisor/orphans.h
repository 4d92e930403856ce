/*
 * A command's descendants that have left its process group. A subreaper adopts each when its parent
 * dies, so killing its own children again and again gets them all.
 */
#ifndef BATON_CLI_SUPERVISOR_ORPHANS_H
#define BATON_CLI_SUPERVISOR_ORPHANS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define MAX_SPARED 64

/* The children that a process had before, such as a shell's >(...). */
struct spared {
    size_t count;
    pid_t pids[MAX_SPARED];
};

/* Makes the caller a subreaper, and notes the children that it has now. */
bool orphans_adopt(struct spared *spared);

/* Kills every other child, and reaps those that have ended. False if there was none. */
bool orphans_kill(const struct spared *spared);

#endif
