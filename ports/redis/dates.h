/*
 * Raises the date of an IDMP append (arrivals.h), without which a long pipeline would outrun the
 * table of producers. A client may have sent any command again elsewhere, in any order, so a date
 * passes only what cannot be such an attempt: entries that this very connection has added, and
 * those of other producers. The leader's answers say where the gaps between them are clear.
 */
#ifndef BATON_PORTS_REDIS_DATES_H
#define BATON_PORTS_REDIS_DATES_H

#include "common/wire/request.h"

/* None of the connection's later commands got in elsewhere between its arrival and this entry. */
struct safe_date {
    struct known_commit commit;
    uint64_t era;
};

/* Which of its connection's later commands an append's date holds for too. */
enum date_scope {
    DATE_OWN, /* none: its client has given it */
    DATE_PRODUCER,
    DATE_CONNECTION,
};

struct connection;

/* Raises `*date`, which had committed before a command of that producer arrived. */
enum date_scope dates_raise(struct connection *connection, uint64_t producer,
                            struct known_commit *date);

/* An IDMP append has succeeded. */
void dates_learn(struct connection *connection, uint64_t producer, enum date_scope scope,
                 const struct reply *outcome);

#endif
