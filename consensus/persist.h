/* What the disk is owed, and what follows once it has done that. The owner decides when. */
#ifndef BATON_CONSENSUS_PERSIST_H
#define BATON_CONSENSUS_PERSIST_H

#include "consensus/replica.h"

/* The state to save, or NULL if the saved one is current or a save is under way. */
const struct store_state *replica_state_to_save(struct replica *replica);
void replica_state_saved(struct replica *replica, const struct store_state *state);

/* Rule 7: once the log is sealed, has the clean mark saved. True if it is on disk. */
bool replica_mark_clean(struct replica *replica, bool log_is_sealed);

/* Ends the wait of `awaits_secret` in the settings. */
void replica_secret_agreed(struct replica *replica);

/* Rule 8: whether the store holds room to save the ring at a stop; and that for the history is
 * known. */
void replica_set_reserve(struct replica *replica, bool held);
void replica_headroom_is_known(struct replica *replica);

enum copy_urgency {
    COPY_IMPOSSIBLE, /* there is no log yet */
    COPY_NEEDLESS,
    COPY_SOME_TIME,
    COPY_SOON,
    COPY_NOW,
};

enum copy_urgency replica_copy_urgency(const struct replica *replica);

/* After a leader's appends: a quick test, which is true whenever they may have made it COPY_NOW. */
bool replica_copy_may_be_urgent(const struct replica *replica);

bool replica_needs_sync(const struct replica *replica);

/* Brings the segments in line with the log. Its parts are done in this order. */
struct log_copy {
    bool restart;
    struct log_point from; /* whatever the segments hold beyond this is cut */
    void *history;         /* NULL if the saved one is current */
    size_t history_length;
    struct log_hold trim;
    struct slice records;
    struct log_point end;
    struct log_point commit;
    unsigned syncs;
    void *producers; /* NULL unless the table is to be saved */
    size_t producers_length;
    bool trim_last; /* the trim would spoil the saved table, so the new one goes first */

    /* Results. */
    bool history_saved;
    bool producers_saved;
    struct log_point first;
};

struct copy_terms {
    struct log_hold trim;
    unsigned syncs;
    uint64_t
        most_bytes; /* holds only if there is nothing to do but add records. At least one goes */
    bool is_full;
    bool is_last; /* before a clean stop */
};

/* One at a time. The caller frees `history` and `producers`. Ending gives false if it was void. */
struct log_copy replica_begin_copy(struct replica *replica, struct copy_terms terms);
bool replica_end_copy(struct replica *replica, const struct log_copy *copy, bool succeeded);

/* For a backup: the table of producers at the commit, or at the tail. The caller frees it. */
void *replica_encode_producers(struct replica *replica, struct log_point at, size_t *length);

/* The disk has tried what the log's `keep.aside` asks for, and now begins at `first`. */
void replica_end_aside(struct replica *replica, struct log_point first, bool succeeded);

/*
 * A trim needs a commit, and a commit needs room. So a trim is also shown in this member's beat as
 * soon as it is asked for, and members whose disks are full act on it at once.
 */
void replica_ask_trim(struct replica *replica, uint64_t oldest_index);

/* So do they on the dropping of a machine, of which this tells them. */
void replica_ask_drop(struct replica *replica, uint64_t machine_id);

/* How far the disk may trim. */
struct log_hold replica_trim_limit(const struct replica *replica, bool is_full);

#endif
