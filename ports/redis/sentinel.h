/* Each member acts as a Sentinel, which names the leader as the master and followers as replicas.
 */
#ifndef BATON_PORTS_REDIS_SENTINEL_H
#define BATON_PORTS_REDIS_SENTINEL_H

#include "ports/redis/connection.h"

bool run_sentinel_address(struct connection *connection, const struct words *words);
bool run_sentinel_masters(struct connection *connection, const struct words *words);
bool run_sentinel_master(struct connection *connection, const struct words *words);
bool run_sentinel_replicas(struct connection *connection, const struct words *words);
bool run_sentinel_sentinels(struct connection *connection, const struct words *words);

/* Tells subscribers if there is another leader. */
void sentinel_announce(struct redis *redis);

#endif
