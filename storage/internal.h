/*
 * What the store's own files share. They keep these invariants:
 *
 * - first <= mark <= promised <= tail.
 * - Every segment but the newest is synced, and only the newest one's header counts.
 * - A segment's records end where the next segment's start. So a missing file just makes the one
 *   before it look short, and needs no handling of its own.
 * - No bytes beyond the tail, in the cache or on the disk, can ever pass as a record.
 */
#ifndef BATON_STORAGE_INTERNAL_H
#define BATON_STORAGE_INTERNAL_H

#include "storage/catalog.h"
#include "storage/mirrored_file.h"
#include "storage/segment.h"

struct store {
    struct io io;
    uint64_t segment_bytes;
    bool failed;
    struct error failure; /* the first one, which every later change repeats */

    struct store_found found;

    struct mirrored_file state;
    struct mirrored_file manifest;
    struct mirrored_file history;
    struct mirrored_file producers;

    uint64_t lineage;         /* zero while there is no log */
    uint64_t highest_lineage; /* that any file may bear */
    struct catalog catalog;
    unsigned spares; /* numbered from zero */
    bool trims_steadily;
    bool has_reserve;

    struct segment newest;
    uint64_t newest_file_bytes; /* may reach beyond the tail */
    uint64_t unsynced_bytes;

    struct log_point mark;
    struct log_point promised; /* where the latest store_sync() ended */
    struct log_point tail;

    struct segment older; /* the one most recently read or patched, kept open for the next time */
    uint8_t *scratch;
    size_t scratch_bytes;
};

static inline bool has_log(const struct store *store)
{
    return store->lineage != 0;
}

/* Where the records of the catalog's segment `number` end. */
static inline uint64_t segment_end(const struct store *store, size_t number)
{
    return number + 1 < store->catalog.count ? store->catalog.starts[number + 1].position
                                             : store->tail.position;
}

/* store.c. Every call that changes the folder begins and ends with these two. */
enum store_result change_begin(struct store *store);
enum store_result change_end(struct store *store, enum store_result result);

/* Whether `*result` was STORE_FULL and giving up a spare has made room to try again. */
bool made_room(struct store *store, enum store_result *result);

enum store_result save_manifest(struct store *store, uint64_t lineage, struct log_point first,
                                struct log_point newest);

/* read.c. Gives the catalog's segment `number`, open until the next such call. */
enum store_result reach_segment(struct store *store, size_t number, struct segment **segment);

/* Gives STORE_TRIMMED, and says where the log begins. */
enum store_result report_trimmed(struct store *store);

/*
 * Reads records from `from` into the scratch buffer, which grows to hold at least one.
 * STORE_DAMAGED: that one is bad, or with `*unreadable`, the system would not give its bytes.
 */
enum store_result read_to_scratch(struct store *store, struct log_point from, struct log_point *end,
                                  bool *unreadable);

/* tear.c. Whether the bad record at `tail`, after the mark, may once have been whole. */
enum store_result tail_looks_damaged(struct store *store, struct log_point tail, bool *damaged);

/* drop.c. Does store_cut()'s work, even if `to` is the tail. */
enum store_result cut_files(struct store *store, struct log_point to);

/* Removes each of the store's own files that is no part of the present log or state. */
enum store_result remove_strays(struct store *store);

/* spares.c. Keeps a trimmed segment's file as a spare, or removes it. */
enum store_result retire_segment(struct store *store, const char *name);

/* Opens the file `name` for a segment that starts at the tail: a spare, or a new one. */
enum store_result obtain_segment(struct store *store, struct segment *next, const char *name);

enum store_result remove_spares(struct store *store);

/* patch.c. Like reach_segment(), but makes the file anew if it is missing. */
enum store_result reach_or_remake_segment(struct store *store, size_t number,
                                          struct segment **segment);

#endif
