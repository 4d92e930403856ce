/*
 * A backup file, and the messages by which a member hands one out.
 * docs/internals/disk-format.md has more.
 *
 * The file is a backup_head, the table of producers, and the log's records from `first` to `end`.
 */
#ifndef BATON_COMMON_WIRE_BACKUP_H
#define BATON_COMMON_WIRE_BACKUP_H

#include "common/base/error.h"
#include "common/wire/record.h"

#define BACKUP_MAGIC 0x4b425442U /* "BTBK" */
#define BACKUP_VERSION 2

struct backup_recovery {
    uint64_t era;
    uint64_t epoch;
    uint64_t position;
    uint64_t index;
    uint64_t configuration_version;
    uint64_t previous_era;
};

/* The first five fields are storage/format.h's envelope, and the same in every version. */
struct backup_head {
    uint64_t checksum; /* of the rest of the envelope, and the `length` bytes after it */
    uint32_t magic;
    uint32_t version;
    uint64_t length;
    uint64_t sequence; /* zero */

    uint64_t cluster_id;
    struct log_point first;
    struct log_point commit; /* before `end` only in a stale backup with no leader */
    struct log_point end;
    uint64_t span_epoch; /* of the record before `first`, and where that epoch starts */
    struct log_point span_start;
    uint64_t oldest_index;
    uint64_t ceiling; /* above every epoch that the member knew of */
    uint64_t producers_bytes;
    uint64_t producers_checksum;
    uint64_t taken_at_s; /* since 1970, by the client's clock */
    uint64_t member;
    /* These are zero in version 1. The first two go with the span, as in consensus/history.h. */
    uint64_t span_stamp;
    struct backup_recovery recovery;
    uint32_t level;
    uint32_t lacks_registry; /* 1 if its member had yet to hear which machines there are */
};
_Static_assert(sizeof(struct backup_head) == 256, "a stored format");

#define BACKUP_ENVELOPE_BYTES offsetof(struct backup_head, cluster_id)

/* The most payload in a reply, and so the most that a head and its table take in any version. */
#define BACKUP_REPLY_BYTES (2 * MIB - 4 * KIB)

enum backup_step {
    /*
     * Reply payload: a backup_head without its checksum, and the table. It reaches to the member's
     * commit, which must be at least `end`, by index and by position.
     */
    BACKUP_DESCRIBE = 1,
    BACKUP_DESCRIBE_STALE = 2, /* the same; but with no leader it reaches to the member's tail */
    BACKUP_RECORDS = 3,        /* reply payload: a backup_piece, and one or more records */
};

/*
 * The payload of a REQUEST_BACKUP. Refusals: REPLY_UNAVAILABLE, the member's log does not reach so
 * far yet; REPLY_TRIMMED; REPLY_DAMAGED; REPLY_INVALID, its log does not pass through the points.
 *
 * A request that names the snapshot of an application's machine takes only BACKUP_RECORDS, within
 * that snapshot. Its pieces leave out all records but the snapshot's chunks, and so may be empty.
 */
struct backup_order {
    uint64_t step;
    uint64_t oldest_index; /* describe: a trim that has committed, or zero */
    struct log_point from;
    struct log_point end;
};

struct backup_piece {
    struct log_point end;
    uint64_t checksum; /* of the records, seeded with the chain of the point before them */
};

static inline uint64_t backup_file_bytes(const struct backup_head *head)
{
    return sizeof *head + head->producers_bytes + (head->end.position - head->first.position);
}

void backup_seal(struct backup_head *head);

/*
 * Takes the head from the first `length` bytes of a backup, and checks it and the table after it.
 * The error goes after the file's name.
 */
int backup_take_head(struct backup_head *head, const uint8_t *bytes, size_t length,
                     struct error *error);

#endif
