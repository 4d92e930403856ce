/* Shares out buffer memory, and closes the connections that overstay. */
#ifndef BATON_PORTS_REDIS_BUDGET_H
#define BATON_PORTS_REDIS_BUDGET_H

#include "ports/redis/connection.h"

/* Then input is read in small steps. */
bool budget_is_tight(const struct redis *redis);

/* Whether a buffer may come to hold `length` bytes. */
bool budget_has_room(const struct redis *redis, const struct buffer *buffer, size_t length);

/* The same; and if not, the connection is woken when there is more. */
bool budget_allows(struct connection *connection, const struct buffer *buffer, size_t length);

/* Wakes those who wait for memory, if there is some now. */
void budget_share(struct redis *redis);

void budget_tick(struct redis *redis);

#endif
