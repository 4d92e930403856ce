/* Baton's own commands, beside BATON.XADD and BATON.MEMBER. */
#ifndef BATON_DAEMON_REDIS_LEADERSHIP_H
#define BATON_DAEMON_REDIS_LEADERSHIP_H

#include "daemon/redis/connection.h"

bool run_baton_status(struct connection *connection, const struct words *words);
bool run_baton_transfer(struct connection *connection, const struct words *words);
bool run_baton_session(struct connection *connection, const struct words *words);

#endif
