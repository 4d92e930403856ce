/*
 * A member's data folder: its state, the log in segments, and the log's history.
 *
 * Calls block, and come from one thread at a time. All I/O goes through `struct files`, so that
 * the simulator runs this same code. A crash or power loss at any moment leaves a folder that
 * store_open() accepts.
 */
#ifndef BATON_STORAGE_STORE_H
#define BATON_STORAGE_STORE_H

#include "common/base/error.h"
#include "common/wire/machine.h"
#include "common/wire/state.h"

#define STORE_SEGMENT_BYTES (16 * MIB) /* outside tests */

struct files;
struct store;

/*
 * Mends a torn tail and syncs what remains. Reads no record before the mark. A folder in a newer
 * format is refused and left untouched. `found` is good until the store is closed.
 * A new segment is begun by the first append after one has reached `segment_bytes`.
 */
struct store *store_open(struct files *files, uint64_t segment_bytes, struct error *error);

/* Is shown the state, the history and the producers before anything is written, and may refuse. */
typedef int store_vetting(const struct store_found *found, struct error *error);
struct store *store_open_vetted(struct files *files, uint64_t segment_bytes, store_vetting *vet,
                                struct error *error);

const struct store_found *store_found(const struct store *store);
void store_close(struct store *store);

/* Why the latest call failed. */
const char *store_error(const struct store *store);

/* Durable on return, and store_found() then has it. After the first time it needs no free space. */
enum store_result store_save_state(struct store *store, const struct store_state *state);

/* Atomically and durably replaces the log, if any, with an empty one that begins at `first`. */
enum store_result store_restart(struct store *store, struct log_point first,
                                struct store_history history);

/*
 * Copies the log's bytes from `position` on into files whose names begin "old-LABEL-", which the
 * store never touches again. It drops each later segment once that is copied, so it needs room for
 * one. The caller cuts or restarts the log next. After a crash or STORE_FULL, repeat the call.
 */
enum store_result store_set_aside(struct store *store, uint64_t position, uint64_t label);

/* Holds room for that many bytes of records, which only store_append_reserved() uses. */
enum store_result store_reserve(struct store *store, uint64_t bytes);

/* Gives back all of the reserve, if there is one, that is not needed for that many bytes. */
enum store_result store_shrink_reserve(struct store *store, uint64_t bytes);

/* Holds room for a history of `length` bytes, and for it to grow by some 180 epochs. */
enum store_result store_reserve_history(struct store *store, size_t length);

/* Atomic and durable. Must precede the sync of any records that it is needed to describe. */
enum store_result store_save_history(struct store *store, struct store_history history);

/* Replaces the table of producers. A crash may leave the old one, or none. */
enum store_result store_save_producers(struct store *store, struct store_history producers);

/* Adds whole records at the tail, which becomes `end`. Does not sync or look at them. */
enum store_result store_append(struct store *store, struct slice records, struct log_point end);

/* The same, but on a full disk it turns the reserve into the next segment. */
enum store_result store_append_reserved(struct store *store, struct slice records,
                                        struct log_point end);

/*
 * Makes everything up to the tail durable, and in the same sync moves the mark up to where the
 * previous one ended. So two in a row leave the mark at the tail. store_open() counts as a
 * previous one that ended at the tail it found.
 */
enum store_result store_sync(struct store *store);

/* Names a point of this log that is committed. The marks that follow keep it, at no cost. */
void store_note_commit(struct store *store, struct log_point commit);

/* Durably drops all after `to`, which lies from the first point to the tail. Needs no space. */
enum store_result store_cut(struct store *store, struct log_point to);

/* Deletes the segments that lie wholly before the mark as far as `hold` allows. */
enum store_result store_trim(struct store *store, struct log_hold hold);

/* A trim keeps one file for reuse. Steady ones keep a few, which the log is about to need. */
void store_expect_trims(struct store *store, bool steadily);

/* Whether store_trim() would delete more if the mark were at the tail. */
bool store_mark_holds_back_trim(const struct store *store, struct log_hold hold);

/*
 * Reads as many whole, checked records from `from` as lie before position `limit` and the tail,
 * and fit the buffer; it may stop early at a segment's end. `*end` is the point after them.
 * STORE_DAMAGED means that the very first one is bad. The buffer must fit any one record.
 */
enum store_result store_read(struct store *store, struct log_point from, uint64_t limit,
                             void *buffer, size_t capacity, struct log_point *end);

/*
 * Finds a point before which `index` is the next entry, or in the next batch, by reading at most
 * one segment. The entry must not lie beyond the tail. On STORE_DAMAGED, `*point` is where the bad
 * record starts.
 */
enum store_result store_seek(struct store *store, uint64_t index, struct log_point *point);

/*
 * Durably overwrites damage with good records, which must lie before the tail. STORE_DAMAGED means
 * that they do not chain from `at`, and nothing was written.
 */
enum store_result store_patch(struct store *store, struct log_point at, const void *records,
                              size_t length);

struct log_point store_first(const struct store *store);
struct log_point store_mark(const struct store *store);
struct log_point store_tail(const struct store *store);

/* The start of the newest segment from which at least `bytes` of log follow; else the first. */
struct log_point store_segment_before(const struct store *store, uint64_t bytes);

#endif
