/*
 * What the log's internal records add up to: where each epoch starts, how far it is trimmed, who
 * its members and machines are, and its feature level. It is rolled back on a cut, and is saved as
 * the checkpoint.
 */
#ifndef BATON_CONSENSUS_HISTORY_H
#define BATON_CONSENSUS_HISTORY_H

#include "common/wire/record.h"
#include "consensus/level.h"
#include "consensus/membership.h"
#include "consensus/registries.h"

/* Rule 10. All zeros stands for none. */
struct recovery {
    uint64_t era; /* its name: random, and below 2 to the power 48 */
    uint64_t epoch;
    uint64_t position; /* where that epoch starts */
    uint64_t index;    /* the entries before it */
    uint64_t configuration_version;
    uint64_t previous_era; /* that of those entries' last */
};

#define RECOVERY_NOTICE_BYTES record_size(sizeof(struct recovery_notice))

/* Where the record ends that confirms it. */
static inline uint64_t recovery_end(const struct recovery *recovery)
{
    return recovery->era != 0 ? recovery->position + RECOVERY_NOTICE_BYTES + record_size(0) : 0;
}

struct span {
    uint64_t epoch;
    struct log_point start;
    uint64_t stamp;           /* random: a member that has lost its state may lead an epoch twice */
    struct recovery recovery; /* the latest, which may be the one that this epoch starts with */
};

static inline bool span_is_same(const struct span *span, const struct span *other)
{
    return span->epoch == other->epoch && span->stamp == other->stamp;
}

struct history {
    uint64_t cluster_id;
    struct span *spans; /* oldest first; grows at an epoch's start, never for an entry */
    size_t count;
    size_t capacity;
    /* A leader proposes a trim only once all before have committed, so one at most is in doubt. */
    uint64_t oldest_index;
    uint64_t proposed_oldest_index;
    uint64_t proposal_end; /* the position after the latest trim record */
    uint64_t level;        /* likewise, these three */
    uint64_t proposed_level;
    uint64_t level_end;
    uint64_t changes; /* counts them, to tell whether a saved copy is current */
    struct membership membership;
    struct registries registries;
};

void history_free(struct history *history);

/*
 * Starts over with a log that begins inside `span`, or at its very origin if the epoch is zero.
 * The committed list of members stays, and so does the level in force.
 */
void history_restart(struct history *history, uint64_t cluster_id, struct span span,
                     uint64_t oldest_index);

/* Takes in the record at `at`. Entries may be skipped: an epoch never starts with one. */
void history_apply(struct history *history, struct log_point at, const struct record *record,
                   struct slice payload);

/* Drops what was learnt from `position` on. */
void history_cut(struct history *history, uint64_t position);

/*
 * A checkpoint can reach the disk ahead of the entries that it calls trimmed. If those are lost
 * and their indexes are used again after a recovery, the new entries must not count as trimmed.
 */
void history_limit_trim(struct history *history, uint64_t next_index);

/* Takes in a trim that has been done without a record. */
void history_raise_trim(struct history *history, uint64_t oldest_index);

/* For a log that begins at `first`, and needs nothing from before it. */
void history_note_no_machines(struct history *history, struct log_point first);

/* Drops the epochs that end before `position`. */
void history_forget(struct history *history, uint64_t position);

/* The span of the record that ends at `position`; all zeros if there is none. */
struct span history_span_before(const struct history *history, uint64_t position);

/* How many spans have an epoch of at most `epoch`. */
size_t history_count_through(const struct history *history, uint64_t epoch);

/* The oldest entry that users may read, given how far the log is committed. */
uint64_t history_oldest_index(const struct history *history, uint64_t commit_position);

/* The feature level in force, given the same. */
uint64_t history_level(const struct history *history, uint64_t commit_position);

/* Takes in a level that is known to be in force. */
void history_raise_level(struct history *history, uint64_t level);

/*
 * An index can name another entry after a recovery, but not in the same era. These give the era of
 * an entry, and of the record that ends at a position; beyond the tail, that is the latest one.
 */
uint64_t history_era_of(const struct history *history, uint64_t index);
uint64_t history_era_at(const struct history *history, uint64_t position);

static inline uint64_t history_last_epoch(const struct history *history)
{
    return history->count > 0 ? history->spans[history->count - 1].epoch : 0;
}

#define CHECKPOINT_VERSION 3

/* The checkpoint: the history and a point known to be committed. The caller frees it. */
void *history_encode(const struct history *history, struct log_point commit, size_t *length);

/* False if the bytes are not a checkpoint that this version understands. */
bool history_decode(struct history *history, struct log_point *commit, const void *bytes,
                    size_t length);

#endif
