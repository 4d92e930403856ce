/*
 * The log's format: one stream of records, the same in every ring and on every disk.
 *
 * A record's checksum is seeded with the one before it. So a record is valid at exactly one place
 * in exactly one history, and a torn record, last lap's record or a look-alike payload is not.
 */
#ifndef BATON_COMMON_WIRE_RECORD_H
#define BATON_COMMON_WIRE_RECORD_H

#include <stdbool.h>

#include "common/base/bounds.h"
#include "common/base/ring.h"
#include "common/wire/batch.h"

enum record_kind {
    RECORD_ENTRY = 1,       /* takes an index */
    RECORD_EPOCH_START = 2, /* its sequence is random. Payload: none, or a recovery_notice */
    /* Payload: the oldest index to keep, in eight bytes; from level 2, then the registry. */
    RECORD_TRIM = 3,
    RECORD_BATCH = 4,   /* payload: batch items, which take an index each. One checksum, one fate */
    RECORD_MEMBERS = 5, /* payload: an encoded configuration */
    RECORD_RECOVERED =
        6,               /* no payload. Follows a recovery's notice once a majority has synced it */
    RECORD_LEVEL = 7,    /* payload: the feature level that is in force from here, in eight bytes */
    RECORD_COMMAND = 8,  /* payload: a command for the key store, or a part of one */
    RECORD_CHUNK = 9,    /* of a snapshot, whose id is the producer. The sequence is its offset */
    RECORD_CARRIED = 10, /* a copy of an entry or a batch: see member/machines/carried.h */
    RECORD_LABEL = 11,   /* payload: the index before the copies that follow, and their epoch */
};

/* Rule 10: names the recovery with which an epoch starts. */
struct recovery_notice {
    uint64_t era;
    uint64_t configuration_version; /* of the list by which its votes were counted */
};

/* A record's flags are these, and those of enum entry_flag. */
#define RECORD_GOES_ON                                                         \
    0x0002U /* the next record has more of its command, unless an epoch starts \
             */
#define RECORD_WAS_BATCH 0x0004U
#define RECORD_OPAQUE_ID 0x0008U /* its sequence is a name, not a count */
/* Four bits: fewer than two to this power of its producer's earlier appends were unanswered. */
#define RECORD_WINDOW 0x00f0U
#define RECORD_WINDOW_SHIFT 4

/* Followed by `length` bytes, then zeros up to a multiple of eight. */
struct record {
    uint64_t checksum; /* XXH3-64 of everything after this field, padding included */
    uint32_t length;
    uint8_t kind;
    uint8_t user; /* of an entry or a batch: who sent it, as in struct rights */
    uint16_t flags;
    uint64_t epoch;
    uint64_t index; /* of the last entry in it or before it */
    uint64_t producer;
    uint64_t sequence;
};
_Static_assert(sizeof(struct record) == 48, "the record header is a stored format");

#define MAX_RECORD_BYTES (sizeof(struct record) + MAX_ENTRY_BYTES)

/* A boundary between records, with all that is needed to check or write the next one. */
struct log_point {
    uint64_t position; /* bytes of log before it */
    uint64_t index;    /* entries before it */
    uint64_t chain;    /* checksum of the record before it; at position 0, the cluster's id */
};

static inline bool point_is_same(struct log_point a, struct log_point b)
{
    return a.position == b.position && a.chain == b.chain;
}

static inline uint64_t record_size(uint64_t payload_length)
{
    return sizeof(struct record) + align8(payload_length);
}

static inline bool record_has_entries(const struct record *record)
{
    return record->kind == RECORD_ENTRY || record->kind == RECORD_BATCH;
}

/* How many items a batch's payload has, or zero if it is not well formed. */
uint64_t batch_count(struct slice payload);

static inline struct log_point point_after(struct log_point point, const struct record *record)
{
    return (struct log_point){point.position + record_size(record->length), record->index,
                              record->checksum};
}

/* A first, cheap look, which spares most stale bytes a checksum. */
bool record_index_may_fit(const struct record *record, struct log_point at);

/* The checksum that every stored or exchanged layout uses. */
uint64_t checksum_of(const void *bytes, size_t length, uint64_t seed);

/* Writes a record at `at`. Fills in the header's length, index and checksum. */
void record_write(const struct ring *ring, struct log_point at, struct record *record,
                  struct slice payload);

/*
 * Whether a whole, valid record of at most `room` bytes starts at `at`; if so, gives its header.
 * A remote writer may be filling the ring meanwhile.
 */
bool record_check(const struct ring *ring, struct log_point at, uint64_t room,
                  struct record *record);

/*
 * Walks over consecutive records, wherever they lie:
 *
 *     for (struct cursor cursor = ...; cursor_check(&cursor); cursor_advance(&cursor))
 */
struct cursor {
    struct ring source;
    uint64_t origin; /* the position of the source's first byte */
    uint64_t end;    /* no record reaches beyond this position */
    struct log_point at;
    struct record record; /* the one at `at`, once it has been checked or loaded */
};

static inline struct cursor cursor_in_ring(const struct ring *ring, struct log_point from,
                                           uint64_t end)
{
    return (struct cursor){.source = *ring, .end = end, .at = from};
}

static inline struct cursor cursor_in_bytes(const void *bytes, size_t length, struct log_point from)
{
    return (struct cursor){.source = {(uint8_t *)bytes, length},
                           .origin = from.position,
                           .end = from.position + length,
                           .at = from};
}

/* Whether a whole, valid record comes next. */
bool cursor_check(struct cursor *cursor);

/* Whether any does, among records that have been checked before. */
static inline bool cursor_load(struct cursor *cursor)
{
    if (cursor->at.position >= cursor->end)
        return false;
    ring_read(&cursor->source, cursor->at.position - cursor->origin, &cursor->record,
              sizeof cursor->record);
    return true;
}

static inline struct slice cursor_payload(const struct cursor *cursor)
{
    uint64_t offset = cursor->at.position - cursor->origin + sizeof cursor->record;
    return ring_slice(&cursor->source, offset, cursor->record.length);
}

static inline void cursor_advance(struct cursor *cursor)
{
    cursor->at = point_after(cursor->at, &cursor->record);
}

/* The point after the last valid record. */
struct log_point cursor_checked_end(struct cursor cursor);

#endif
