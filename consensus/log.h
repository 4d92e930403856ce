/*
 * One member's copy of the log: the segments up to `stored`, and the ring from there to the tail.
 * Outside this folder it is only ever seen as a constant.
 */
#ifndef BATON_CONSENSUS_LOG_H
#define BATON_CONSENSUS_LOG_H

#include "consensus/keep.h"
#include "consensus/producers.h"

struct log {
    struct ring ring;
    struct keep_area *keep_area;
    struct keep keep;
    struct history history;
    struct producers producers;
    uint64_t write_span; /* no writer is ever further than this beyond the true tail */

    struct log_point first;
    struct log_point tail;
    struct log_point commit;
    uint64_t commands_end; /* no command for the key store lies beyond this position */
    struct {
        uint64_t from;
        struct log_point to;
    } lull; /* nor between these */
    uint64_t synced;
    uint64_t synced_index; /* the same place, for monitoring */
    uint64_t sync_wanted;  /* somebody is waiting for `synced` to reach this */

    uint64_t cuts;        /* counts them: disk work that began before the latest one is void */
    uint64_t retractions; /* counts those that took committed records, or may have */
    bool copying;         /* the disk is reading the ring, as it was after this many cuts: */
    uint64_t copying_cuts;
    struct log_point producers_from; /* a restart would read on from here to rebuild the table */
    bool producers_owed;             /* it would not get the one that is in use */
    uint64_t replay_stuck_at;        /* where this start could not read on, or UINT64_MAX */
};

/* The most that one leader has in flight to one follower: any one record, and a little more. */
static inline uint64_t log_write_span(uint64_t max_entry_bytes)
{
    return record_size(max_entry_bytes + max_entry_bytes / 16);
}

static inline struct log_point log_stored(const struct log *log)
{
    return log->keep.stored;
}

static inline bool log_is_stored(const struct log *log, struct log_point at)
{
    return at.position >= log->first.position && at.position < log_stored(log).position;
}

/* Whether the records up to `position`, which once ended in `span`, have outlived every cut. */
static inline bool log_still_reaches(const struct log *log, uint64_t position,
                                     const struct span *span)
{
    struct span own = history_span_before(&log->history, position);
    return position <= log->tail.position && span_is_same(&own, span);
}

static inline uint64_t log_promise(const struct log *log)
{
    return log->keep.promise;
}

/* The committed list of members, or a provisional one. */
static inline const struct configuration *log_configuration(const struct log *log)
{
    return &log->history.membership.settled;
}

/* The ring may be written up to here without losing what has yet to be copied to disk. */
static inline uint64_t log_window_end(const struct log *log)
{
    return log->keep.stored.position + log->ring.size;
}

/* After a cut, nothing may be written beyond the tail until the disk has stopped reading there. */
static inline bool log_copy_is_void(const struct log *log)
{
    return log->copying && log->copying_cuts != log->cuts;
}

static inline uint64_t log_last_epoch(const struct log *log)
{
    return history_last_epoch(&log->history);
}

/* What votes compare. A recovery's notice adds nothing to a log until it has been confirmed. */
struct log_rank {
    uint64_t last_epoch;
    uint64_t tail;
};

struct log_rank log_rank(const struct log *log);

static inline bool rank_is_ahead(struct log_rank rank, struct log_rank other)
{
    return log_is_ahead(rank.last_epoch, rank.tail, other.last_epoch, other.tail);
}

/* How much of this log a commit in a longer one covers. That is never a notice alone. */
struct log_point log_clamp_commit(const struct log *log, struct log_point commit);

/* The latest that has been confirmed. */
struct recovery log_recovery(const struct log *log);

/* The end of the latest recovery that entries follow. That has committed, or none would. */
uint64_t log_used_recovery_end(const struct log *log);

static inline const struct registry *log_latest_registry(const struct log *log)
{
    return registry_at(&log->history.registries, UINT64_MAX);
}

static inline const struct registry *log_committed_registry(const struct log *log)
{
    return registry_at(&log->history.registries, log->commit.position);
}

static inline bool log_has_machines_level(const struct log *log)
{
    return history_level(&log->history, log->commit.position) >= MACHINES_LEVEL;
}

/* Whether there may be machines of which this member has yet to hear. */
static inline bool log_lacks_registry(const struct log *log)
{
    return log->first.position > 0 && log->history.proposed_level >= MACHINES_LEVEL &&
           registries_at(&log->history.registries, log->commit.position) == NULL;
}

/* The carried entries, if this log has them. */
static inline const struct machine *log_carried(const struct log *log)
{
    const struct machine *copies = registry_find(log_committed_registry(log), CARRIED_NAME);
    return copies != NULL && hold_allows(machine_hold(copies), log->first) ? copies : NULL;
}

/* The oldest entry that no trim has asked to drop. */
static inline uint64_t log_untrimmed_index(const struct log *log)
{
    return history_oldest_index(&log->history, log->commit.position);
}

/* The oldest of those that this log has. */
static inline uint64_t log_oldest_index(const struct log *log)
{
    uint64_t untrimmed = log_untrimmed_index(log);
    if (untrimmed > log->first.index)
        return untrimmed;
    const struct machine *copies = log_carried(log);
    return max_u64(untrimmed, min_u64(log->first.index + 1,
                                      copies != NULL ? copies->first_index : UINT64_MAX));
}

/* Whether it has skipped ahead, and has yet to reach the snapshots that stand for what it lacks. */
static inline bool log_is_partial(const struct log *log)
{
    return log_lacks_registry(log) ||
           !hold_allows(registry_hold(log_latest_registry(log)), log->first) ||
           (log->history.proposed_level >= MACHINES_LEVEL &&
            log_oldest_index(log) > log_untrimmed_index(log));
}

/* The header of a record that is known to be in the ring. */
static inline struct record log_record_at(const struct log *log, struct log_point at)
{
    struct record record;
    ring_read(&log->ring, at.position, &record, sizeof record);
    return record;
}

/* log_walk(), for a limit that lies before the tail. */
struct log_point log_walk_short(const struct log *log, struct log_point from, uint64_t limit);

/* The last boundary from `from` on that is not beyond `limit`. All of that must be in the ring. */
static inline struct log_point log_walk(const struct log *log, struct log_point from,
                                        uint64_t limit)
{
    return limit >= log->tail.position ? log->tail : log_walk_short(log, from, limit);
}

void log_save_keep(struct log *log);

/* Advances the tail over what a remote writer has added. True if it moved. */
bool log_scan(struct log *log);

/* Adds a record of this member's own. The caller has made sure of room. */
void log_append(struct log *log, struct record *record, struct slice payload);

/* Drops everything after `to`, which must not lie before the commit point. */
void log_cut(struct log *log, struct log_point to);

/* The same after log_set_aside(), when it may. */
void log_retract(struct log *log, struct log_point to);

/* Forgets all before `first`, which has been trimmed. */
void log_begin_at(struct log *log, struct log_point first);

struct log_base log_base(const struct log *log);

/* Begins the history of a log at `base`. With machines, earlier entries may be kept as copies. */
void log_restart_history(struct log *log, const struct log_base *base, uint64_t level);

/* Drops the whole log, and begins an empty one at `base`, with that feature level in force. */
void log_rebase(struct log *log, const struct log_base *base, uint64_t level);

/*
 * Rule 10: a retraction or a rebase follows at once, and may take committed records. Those on disk
 * from `position` on will be kept in files with that label. No copy may be in flight.
 */
void log_set_aside(struct log *log, uint64_t position, uint64_t label);

/* Rule 4: makes sure that no write of that leader lets anything beyond the tail pass as a record.
 */
void log_wipe_beyond_tail(struct log *log, uint64_t leader_tail);

/* The disk has done what log_set_aside() asked for. */
void log_disk_set_aside(struct log *log);

/* The disk has paid what it was owed, and holds the log up to `stored`. */
void log_disk_advanced(struct log *log, struct log_point stored, bool synced);

#endif
