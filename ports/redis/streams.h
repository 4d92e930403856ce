/* The stream commands. Each is false if it has to wait. */
#ifndef BATON_PORTS_REDIS_STREAMS_H
#define BATON_PORTS_REDIS_STREAMS_H

#include "ports/redis/connection.h"

bool run_xadd(struct connection *connection, const struct words *words);
bool run_xread(struct connection *connection, const struct words *words);
bool run_xrange(struct connection *connection, const struct words *words); /* and XREVRANGE */
bool run_xlen(struct connection *connection, const struct words *words);
bool run_xtrim(struct connection *connection, const struct words *words);
bool run_xinfo_stream(struct connection *connection, const struct words *words);
bool run_baton_clusterid(struct connection *connection, const struct words *words);

#endif
