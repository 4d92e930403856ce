/* batond --restore, which `baton restore` runs. */
#ifndef BATON_DAEMON_RESTORE_RESTORE_H
#define BATON_DAEMON_RESTORE_RESTORE_H

#include "daemon/options.h"

/* Gives the exit status. */
int restore_run(const struct options *options);

#endif
