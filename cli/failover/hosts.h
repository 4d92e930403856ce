/* A scratch cluster's hosts file: the real one's settings, with places of its own on this host. */
#ifndef BATON_CLI_FAILOVER_HOSTS_H
#define BATON_CLI_FAILOVER_HOSTS_H

#include "cli/failover/folders.h"

/*
 * Writes the file and a secret in the data folder, and loads it into `scratch`. Gives a
 * descriptor that keeps other failover tests off its ports until it is closed; or -1.
 */
int hosts_write(struct config *scratch, const struct config *real, const struct folders *folders,
                struct error *error);

#endif
