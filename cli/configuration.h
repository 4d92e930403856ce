/* For commands that start from the hosts file, and must know where the cluster differs from it. */
#ifndef BATON_CLI_CONFIGURATION_H
#define BATON_CLI_CONFIGURATION_H

#include <baton.h>

#include "common/wire/configuration.h"

/* Replaces `newest`, which starts zeroed, if a member answers with a newer committed list. */
void configuration_fetch(const struct baton_options *options, struct configuration *newest);

#endif
