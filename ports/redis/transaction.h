/* MULTI and EXEC: the appends between them become one atomic batch. */
#ifndef BATON_PORTS_REDIS_TRANSACTION_H
#define BATON_PORTS_REDIS_TRANSACTION_H

#include "ports/redis/append.h"

struct connection;

struct transaction {
    bool open;
    bool doomed; /* a command in it was refused */
    uint64_t since_ms;
    size_t count;
    struct append_options options;
    struct buffer items;
};

/* All of these are false if the command has to wait. */
bool transaction_add(struct connection *connection, const struct append *append);
bool run_multi(struct connection *connection, const struct words *words);
bool run_exec(struct connection *connection, const struct words *words);
bool run_discard(struct connection *connection, const struct words *words);

#endif
