/* Fetches the log's records piece by piece, and keeps to one member while that serves. */
#ifndef BATON_CLIENT_PIECES_H
#define BATON_CLIENT_PIECES_H

#include "client/handle.h"
#include "common/wire/backup.h"

struct pieces {
    struct baton *client;
    uint64_t snapshot_id; /* unless zero, only that snapshot's chunks are fetched */
    struct log_point cursor;
    int member; /* who served last, and so holds back its trims; at first NO_MEMBER */
    uint16_t damaged;
    const uint8_t *portion; /* the latest piece's records, in the buffer */
    size_t portion_length;
    uint8_t buffer[BACKUP_REPLY_BYTES];
};

/* Leaves the reply's payload in the buffer. Failures set the handle's message. */
enum baton_code pieces_ask(struct pieces *pieces, const struct backup_order *order);

/*
 * Fetches some records from the cursor towards `end`, and moves the cursor past them.
 * BATON_TRIMMED and BATON_LOG_REPLACED say that they are gone.
 */
enum baton_code pieces_next(struct pieces *pieces, struct log_point end);

#endif
