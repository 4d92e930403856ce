/* What clients ask about the server. */
#ifndef BATON_PORTS_REDIS_INFO_H
#define BATON_PORTS_REDIS_INFO_H

#include "ports/redis/connection.h"

/* Clients choose their commands by this. */
#define REDIS_VERSION "7.0.0"

bool run_command_docs(struct connection *connection, const struct words *words);
bool run_config_get(struct connection *connection, const struct words *words);
bool run_info(struct connection *connection, const struct words *words);
bool run_role(struct connection *connection, const struct words *words);

#endif
