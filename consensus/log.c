#include "consensus/log.h"

#include "common/base/invariant.h"
#include "common/base/mutation.h"

struct log_point log_walk_short(const struct log *log, struct log_point from, uint64_t limit)
{
    for (;;) {
        struct record record = log_record_at(log, from);
        struct log_point next = point_after(from, &record);
        if (next.position > limit)
            return from;
        from = next;
    }
}

struct log_rank log_rank(const struct log *log)
{
    struct span last = history_span_before(&log->history, log->tail.position);
    /* A notice that has been trimmed was committed, and what it was preceded by is gone. */
    if (last.recovery.epoch != last.epoch || log->tail.position >= recovery_end(&last.recovery) ||
        log->first.position > last.start.position || MUTATED("notice-has-rank"))
        return (struct log_rank){last.epoch, log->tail.position};
    return (struct log_rank){history_span_before(&log->history, last.start.position).epoch,
                             last.start.position};
}

struct log_point log_clamp_commit(const struct log *log, struct log_point commit)
{
    uint64_t end = MUTATED("commit-rests-on-notice") ? log->tail.position : log_rank(log).tail;
    if (commit.position < end)
        return commit;
    return end == log->tail.position ? log->tail
                                     : history_span_before(&log->history, log->tail.position).start;
}

struct recovery log_recovery(const struct log *log)
{
    return history_span_before(&log->history, log_rank(log).tail).recovery;
}

uint64_t log_used_recovery_end(const struct log *log)
{
    for (size_t i = log->history.count; i > 0; i--) {
        const struct recovery *recovery = &log->history.spans[i - 1].recovery;
        if (recovery->era == 0 || recovery->index < log->tail.index)
            return recovery_end(recovery);
    }
    return 0;
}

void log_save_keep(struct log *log)
{
    log->keep.commit = log->commit;
    keep_save(log->keep_area, &log->keep);
}

/* Out of line, since the loops that call it are flattened. */
__attribute__((noinline)) static void apply_to_history(struct log *log, struct record record)
{
    history_apply(&log->history, log->tail, &record,
                  ring_slice(&log->ring, log->tail.position + sizeof record, record.length));
}

static void note_command(struct log *log, const struct record *record)
{
    if (log->tail.position > log->commands_end) {
        log->lull.from = log->commands_end;
        log->lull.to = log->tail;
    }
    log->commands_end = point_after(log->tail, record).position;
}

static void advance_tail(struct log *log, const struct record *record)
{
    if (record_has_entries(record))
        producers_apply(&log->producers, record, log->tail.index + 1, log->commit.index);
    else if (record->kind == RECORD_COMMAND)
        note_command(log, record);
    else
        apply_to_history(log, *record);
    log->tail = point_after(log->tail, record);
}

HOT_LOOP bool log_scan(struct log *log)
{
    uint64_t before = log->tail.position;
    struct record record;
    while (record_check(&log->ring, log->tail, log_window_end(log) - log->tail.position, &record))
        advance_tail(log, &record);
    return log->tail.position != before;
}

void log_append(struct log *log, struct record *record, struct slice payload)
{
    assert(log->tail.position + record_size(slice_length(payload)) <= log_window_end(log));
    ring_prepare_write(&log->ring, log->tail.position);
    record_write(&log->ring, log->tail, record, payload);
    advance_tail(log, record);
}

void log_cut(struct log *log, struct log_point to)
{
    assert(to.position >= log->commit.position && to.position <= log->tail.position);
    if (to.position == log->tail.position)
        return;
    log->keep.wipe_to = max_u64(log->keep.wipe_to, log->tail.position + log->write_span);
    if (to.position < log->keep.stored.position)
        log->keep.stored = to;
    log->tail = to;
    log->commands_end = min_u64(log->commands_end, to.position);
    log->lull.to = (struct log_point){0};
    log->synced = min_u64(log->synced, to.position);
    log->synced_index = min_u64(log->synced_index, to.index);
    log->sync_wanted = min_u64(log->sync_wanted, to.position);
    log->cuts += !MUTATED("copy-in-flight-survives-cut");
    history_cut(&log->history, to.position);
    if (!MUTATED("producers-survive-cut"))
        producers_cut(&log->producers, to.index);
    log_save_keep(log);
}

void log_retract(struct log *log, struct log_point to)
{
    assert(to.position >= log->first.position);
    if (to.position < log->commit.position)
        log->commit = to;
    history_limit_trim(&log->history, to.index + 1);
    log_cut(log, to);
    log->commit = log_clamp_commit(log, log->commit);
    if (log->producers_from.position > log->commit.position)
        log->producers_from = log->first;
    log_save_keep(log);
}

void log_begin_at(struct log *log, struct log_point first)
{
    if (log->keep.base_owed || first.position <= log->first.position)
        return;
    log->first = first;
    history_forget(&log->history, first.position);
}

struct log_base log_base(const struct log *log)
{
    return (struct log_base){
        .cluster_id = log->history.cluster_id,
        .first = log->first,
        .span = history_span_before(&log->history, log->first.position),
    };
}

void log_restart_history(struct log *log, const struct log_base *base, uint64_t level)
{
    bool may_be_carried = level >= MACHINES_LEVEL && !MUTATED("skipping-ahead-trims");
    history_restart(&log->history, base->cluster_id, base->span,
                    may_be_carried ? 1 : base->first.index + 1);
    history_raise_level(&log->history, level);
}

void log_rebase(struct log *log, const struct log_base *base, uint64_t level)
{
    bool was_written = log->history.cluster_id != 0;
    log->keep.wipe_to = was_written ? base->first.position + log->ring.size : log->keep.wipe_to;
    if (!log->keep.base_owed)
        log->keep.void_commit_index = log->commit.index;
    log->keep.base = *base;
    log->first = log->keep.stored = log->tail = log->commit = base->first;
    log->synced = log->synced_index = log->sync_wanted = log->commands_end = 0;
    log->lull.to = (struct log_point){0};
    log->cuts++;
    log_restart_history(log, base, level);
    log->keep.base_owed = history_level(&log->history, log->commit.position);
    producers_restart(&log->producers, base->first.index);
    log_save_keep(log);
}

void log_set_aside(struct log *log, uint64_t position, uint64_t label)
{
    assert(!log->copying && log->keep.aside.label == 0);
    /* Void segments hold nothing that is still this log's. */
    if (!log->keep.base_owed && position < log_stored(log).position && !MUTATED("end-is-deleted"))
        log->keep.aside = (struct aside){label, position};
    log->retractions++;
}

/*
 * Suppose an old leader's record is torn and the one after it is whole. A new leader that has the
 * first but not the second would, by writing the first, make the second valid. Leftovers lie
 * within one write span of the tail, or were cut off, so there is no need to clear the whole ring.
 *
 * Nor need it go beyond the leader's tail. That lies after the leader's epoch-start record, whose
 * random stamp is in every later checksum, so nothing that was here before can follow on from it.
 */
void log_wipe_beyond_tail(struct log *log, uint64_t leader_tail)
{
    uint64_t leftovers_end = min_u64(
        max_u64(log->keep.wipe_to, log->tail.position + log->write_span), log_window_end(log));
    uint64_t end = min_u64(leftovers_end, max_u64(leader_tail, log->tail.position));
    if (MUTATED("stale-tail-at-grant"))
        end = min_u64(end, log->tail.position + sizeof(uint64_t));
    ring_zero(&log->ring, log->tail.position, end - log->tail.position);
    if (log->keep.wipe_to != 0 && end == leftovers_end) {
        log->keep.wipe_to = 0;
        log_save_keep(log);
    }
}

void log_disk_set_aside(struct log *log)
{
    log->keep.aside = (struct aside){0};
    log_save_keep(log);
}

void log_disk_advanced(struct log *log, struct log_point stored, bool synced)
{
    assert(
        (stored.position >= log->keep.stored.position && stored.position <= log->tail.position) ||
        MUTATED("copy-in-flight-survives-cut"));
    log->keep.base_owed = 0;
    log->keep.stored = stored;
    if (synced) {
        log->synced = stored.position;
        log->synced_index = stored.index;
    }
    log_save_keep(log);
}
