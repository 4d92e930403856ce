/* The names and layouts of a data folder's files. See docs/internals/disk-format.md. */
#ifndef BATON_STORAGE_FORMAT_H
#define BATON_STORAGE_FORMAT_H

#include "storage/store.h"

#define FORMAT_VERSION 2

#define STATE_MAGIC 0x54535442U     /* "BTST" */
#define MANIFEST_MAGIC 0x464d5442U  /* "BTMF" */
#define HISTORY_MAGIC 0x49485442U   /* "BTHI" */
#define PRODUCERS_MAGIC 0x52505442U /* "BTPR" */
#define MARK_MAGIC 0x4b4d5442U      /* "BTMK" */

#define STATE_NAME "state"
#define MANIFEST_NAME "manifest"
#define PRODUCERS_NAME "producers"
#define DRAFT_NAME "draft"
#define RESERVE_NAME "reserve"
#define RESTORING_NAME "restoring"
#define FILE_NAME_BYTES 80

/* Under load, one trim frees several segments, and as many are needed before the next. */
#define MAX_SPARES 4

#define DISK_SECTOR_BYTES ((uint64_t)512)
#define DISK_BLOCK_BYTES (4 * KIB)
#define SEGMENT_HEADER_BYTES DISK_BLOCK_BYTES

/*
 * Precedes every stored layout but a record. It is the same in all versions, so that a newer
 * format can be told from a flipped bit.
 */
struct envelope {
    uint64_t checksum; /* of the rest of the envelope and the body */
    uint32_t magic;
    uint32_t version;
    uint64_t length;   /* of the body */
    uint64_t sequence; /* among copies, the highest is the newest */
};

/* Of `configuration`, only as much is stored as the list takes. */
struct stored_state {
    uint8_t fields[offsetof(struct store_state, runs)];
    uint64_t reserved[8];
    struct runs runs; /* not in version 1 */
    uint8_t configuration[CONFIGURATION_MAX_BYTES];
};

/* Says which files make up the log. Saving it is what commits a change to that set. */
struct manifest {
    uint64_t lineage;        /* raised by each restart; zero while there is no log */
    struct log_point first;  /* where the oldest segment starts */
    struct log_point newest; /* where the newest one starts */
    uint64_t reserved[9];
};

/* A segment's header has two slots, a sector each, and a slot holds two copies of this. */
struct stored_mark {
    struct envelope envelope;
    uint64_t lineage;
    struct log_point start;
    struct log_point mark;
    struct log_point commit; /* not beyond the mark; zeros in version 1 */
    uint64_t reserved[2];
};

struct mark_slot {
    struct stored_mark copies[2];
    uint8_t unused[DISK_SECTOR_BYTES - 2 * sizeof(struct stored_mark)];
};

_Static_assert(sizeof(struct envelope) == 32 && offsetof(struct store_state, runs) == 64 &&
                   offsetof(struct stored_state, runs) == 128 && sizeof(struct manifest) == 128 &&
                   sizeof(struct stored_mark) == 128 && sizeof(struct mark_slot) == 512,
               "these are stored formats");

/* Fills in the envelope, whose body of `length` bytes follows it in memory. */
void envelope_seal(struct envelope *envelope, uint32_t magic, size_t length, uint64_t sequence);

/* Whether the envelope and its body lie within `room` bytes and are whole, in whatever version. */
bool envelope_is_intact(const struct envelope *envelope, uint32_t magic, size_t room);

struct file_name {
    char text[FILE_NAME_BYTES];
};

struct file_name segment_name(uint64_t lineage, struct log_point start);
struct file_name history_name(uint64_t lineage);
struct file_name spare_name(unsigned number);

/* These accept exactly what the functions above give. */
bool parse_segment_name(const char *name, uint64_t *lineage, struct log_point *start);
bool parse_history_name(const char *name, uint64_t *lineage);
bool is_spare_name(const char *name);

#endif
