/* As much of publish and subscribe as Sentinel clients need. Only the member publishes. */
#ifndef BATON_PORTS_REDIS_SUBSCRIPTIONS_H
#define BATON_PORTS_REDIS_SUBSCRIPTIONS_H

#include "ports/redis/connection.h"

/* Each serves its command for patterns too. */
bool run_subscribe(struct connection *connection, const struct words *words);
bool run_unsubscribe(struct connection *connection, const struct words *words);

void subscriptions_publish(struct redis *redis, const char *channel, const char *message);

#endif
