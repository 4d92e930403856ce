/* Fetches a backup from the cluster, piece by piece. It keeps to one member while that serves. */
#ifndef BATON_CLI_BACKUP_SOURCE_H
#define BATON_CLI_BACKUP_SOURCE_H

#include <baton.h>

#include "common/wire/backup.h"

struct source {
    struct baton *client;
    bool stale;
    uint8_t *buffer; /* BACKUP_REPLY_BYTES */
    struct backup_head head;
    struct backup_point cursor;
    int member; /* who served last, and so holds back its trims */
    uint16_t damaged;
};

/* The next bytes of the file, good until the next call. */
struct portion {
    const uint8_t *bytes;
    size_t length;
};

/* Begins, or begins again. Gives the file's head and table. On failure, see baton_message(). */
enum baton_code source_begin(struct source *source, struct portion *portion);

/* BATON_END after the last. BATON_TRIMMED, BATON_LOG_REPLACED: the rest is gone, so begin again. */
enum baton_code source_next(struct source *source, struct portion *portion);

#endif
