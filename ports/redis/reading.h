/*
 * Writes the reply to a command that reads entries, a chunk at a time as the client takes it.
 * Indexes have no gaps, so the number of entries is known before the first is fetched. Each chunk
 * is offered to every reader that waits, so readers at the same place share one read.
 */
#ifndef BATON_PORTS_REDIS_READING_H
#define BATON_PORTS_REDIS_READING_H

#include "ports/redis/entry.h"
#include "ports/upstream.h"

struct connection;

enum reading_kind {
    READING_RANGE,
    READING_REVERSE,
    READING_FIRST, /* the two entries in XINFO */
    READING_LAST,
};

struct bound {
    struct stream_id id;
    bool open; /* the entry with that id is left out */
};

struct reading {
    enum reading_kind kind;
    /* What comes before the first entry; or all of the reply, if there is none `left`. */
    void (*write_head)(struct connection *connection);
    struct bound low;
    struct bound high;
    uint64_t limit;
    bool resumes;  /* the client has seen all up to `low`, so it must not miss what follows */
    bool from_end; /* `low` stands for the last entry */
    uint64_t block_until_ms;

    struct view view;
    uint64_t began_ms;
    uint64_t next;
    uint64_t left;
    size_t next_bytes; /* if the next entry found no memory */
    uint64_t window;   /* in reverse: how many entries to fetch at once */
    bool begun;        /* part of the reply is out */
};

/* The caller has filled in what comes before `view`. */
void reading_begin(struct connection *connection, const struct reading *reading);

/* Asks for more entries if there are some to come, and the client is ready for them. */
void reading_continue(struct connection *connection);

void fetch_init(const struct upstream_host *host);
void fetch_close(void);
void fetch_send(void);

/* Frees the fetchers whose readers have given up. */
void fetch_tick(void);

#endif
