/* What `batond --check` prints. */
#ifndef BATON_DAEMON_CHECK_H
#define BATON_DAEMON_CHECK_H

#include "common/config/config.h"

/* `self` may be NO_MEMBER. Settings have the names and units that the hosts file takes. */
int check_print(const struct config *config, int self, bool json, struct error *error);

#endif
