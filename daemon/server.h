/* A member's run, on the main thread: the order in which its parts start and stop. */
#ifndef BATON_DAEMON_SERVER_H
#define BATON_DAEMON_SERVER_H

#include "common/config/place.h"

#define EXIT_USAGE 2

/*
 * Runs the member until it has stopped cleanly, and gives 0; or fails to start, and gives 1, or 2
 * if it was removed. If it fails later, or a thread cannot be waited for, this flushes the log and
 * ends the process.
 */
int server_run(const struct place *place);

#endif
