/*
 * Writes the reply to a command that reads entries, a chunk at a time as the client takes it.
 * Indexes have no gaps, so the number of entries is known before the first is fetched.
 */
#ifndef BATON_PORTS_REDIS_READING_H
#define BATON_PORTS_REDIS_READING_H

#include "ports/redis/fetch.h"

struct span_wanted {
    uint64_t first;
    uint64_t count;
};

/* The caller has filled in what comes before `view`. */
void reading_begin(struct connection *connection, const struct reading *reading);

/* Asks for more entries if there are some to come, and the client is ready for them. */
void reading_continue(struct connection *connection);

/* The rest are for a reader that is wanting or blocked. Each may end its wait, or do nothing. */
struct span_wanted reading_wants(const struct connection *connection);
void reading_offer(struct connection *connection, const struct chunk *chunk);
void reading_take_trim(struct connection *connection, uint64_t oldest);
void reading_unblock(struct connection *connection, struct view view);

/* Whether it was planned in that lineage, and no other has been seen since. */
bool reading_is_of(const struct connection *connection, struct lineage lineage);

/* A recovery has come between. */
void reading_start_over(struct connection *connection);

#endif
