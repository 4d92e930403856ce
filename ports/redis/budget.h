/* Shares out buffer memory, and closes the connections that overstay. */
#ifndef BATON_PORTS_REDIS_BUDGET_H
#define BATON_PORTS_REDIS_BUDGET_H

#include "ports/redis/connection.h"

/* What all buffers hold. They keep it up to date. */
extern size_t budget_used_bytes;

/* Then input is read in small steps. */
bool budget_is_tight(void);

/* Whether a buffer may come to hold `length` bytes. */
bool budget_has_room(const struct buffer *buffer, size_t length);

/* The same; and if not, the connection is woken when there is more. */
bool budget_allows(struct connection *connection, const struct buffer *buffer, size_t length);

/* Wakes those who wait for memory, if there is some now. */
void budget_share(void);

void budget_tick(void);

#endif
