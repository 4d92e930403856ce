/*
 * Reads entries from the member's committed copy. Each chunk is offered to every reader that waits,
 * so readers at the same place share one read.
 */
#ifndef BATON_PORTS_REDIS_FETCH_H
#define BATON_PORTS_REDIS_FETCH_H

#include "ports/redis/connection.h"
#include "ports/upstream.h"

/* Two, so that one read from a slow disk does not hold up all the others. */
#define RANGE_FETCHERS 2
#define MAX_CHUNK_ENTRIES (READ_REPLY_BYTES / sizeof(struct entry_header))

struct chunk {
    uint64_t first;
    uint64_t era;
    uint64_t count;
    size_t length;
    uint32_t offsets[MAX_CHUNK_ENTRIES]; /* of each entry's header */
    uint8_t bytes[READ_REPLY_BYTES];
};

struct fetcher {
    struct upstream upstream;
    struct redis *redis;
    struct read_terms terms;
    uint64_t from; /* zero while it is idle */
};

struct fetching {
    struct connection_list wanting; /* entries that are known to be committed */
    struct connection_list blocked; /* until there is a new one */
    struct fetcher ranges[RANGE_FETCHERS];
    struct fetcher tail;
    struct chunk chunk;
};

void fetch_init(struct fetching *fetching, struct redis *redis, const struct upstream_host *host);
void fetch_close(struct fetching *fetching);

/* Waits for the entry `next` of the connection's reading, which is not committed yet. */
void fetch_block(struct connection *connection);

void fetch_send(struct fetching *fetching);

/* Frees the fetchers whose readers have given up. */
void fetch_tick(struct fetching *fetching);

#endif
