/* For commands that start from the hosts file, and must know where the cluster differs from it. */
#ifndef BATON_CLIENT_CLI_ROSTER_H
#define BATON_CLIENT_CLI_ROSTER_H

#include <baton.h>

#include "common/roster.h"

/* Replaces `newest`, which starts zeroed, if a member answers with a newer committed list. */
void roster_fetch(const struct baton_options *options, struct roster *newest);

#endif
