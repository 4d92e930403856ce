/* Baton's own commands, beside BATON.XADD and BATON.MEMBER. */
#ifndef BATON_PORTS_REDIS_LEADERSHIP_H
#define BATON_PORTS_REDIS_LEADERSHIP_H

#include "ports/redis/connection.h"

bool run_baton_status(struct connection *connection, const struct words *words);
bool run_baton_transfer(struct connection *connection, const struct words *words);

#endif
