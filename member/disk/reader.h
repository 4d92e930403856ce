/*
 * The one way in which a running member reads its stored log: for clients, followers, backups,
 * checks and peers' repairs. Records come checked, and damage goes to be mended.
 */
#ifndef BATON_MEMBER_DISK_READER_H
#define BATON_MEMBER_DISK_READER_H

#include "member/disk/repair.h"

struct log_reader {
    struct repair *repair;
    uint8_t *buffer; /* a write span */
    void (*done)(void *owner, struct log_reader *reader);
    void *owner;

    struct disk_job job;
    bool is_proven;
    uint64_t changes; /* the log's cuts and retractions when the read began */
};

/* Unless `is_proven`, the order's point is another's word, and a bad record there no damage. */
void reader_start(struct log_reader *reader, struct read_order order, bool is_proven);

/* Whether the log still has what the latest read found. */
bool reader_is_current(const struct log_reader *reader);

/* What that read gave: nothing, if it failed or is under way. */
struct cursor reader_records(const struct log_reader *reader);

/* A client's wait for damage to be mended. */
struct damage_wait {
    uint64_t since_ns;
    uint64_t retry_at_ns;
};

/* A read has met damage. True once that has lasted so long that the client should hear of it. */
bool damage_wait_is_over(struct damage_wait *wait, const struct context *context);

#endif
