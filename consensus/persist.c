/* Where ring meets disk: what the next copy must hold, and what a finished one means. */
#include "consensus/private/rules.h"

/* The table of producers is saved once in this much log, or once a ring if that is smaller. */
#define PRODUCERS_GAP (16 * MIB)

bool replica_needs_sync(const struct replica *replica)
{
    const struct log *log = &replica->log;
    const struct history *history = &log->history;
    if (log->synced >= log->tail.position)
        return false;
    bool is_awaited = log->synced < log->sync_wanted && log->sync_wanted <= log->tail.position;
    /* Until a new epoch is on disk, a recovery could bring back what that epoch has replaced. */
    return !replica->can_save_ring || is_awaited ||
           (history->count > 0 && log->synced <= history->spans[history->count - 1].start.position);
}

static bool ring_fills(const struct log *log)
{
    return log->tail.position - log_stored(log).position >= log->ring.size / 16;
}

bool replica_copy_may_be_urgent(const struct replica *replica)
{
    const struct log *log = &replica->log;
    return !replica->can_save_ring || log->synced < log->sync_wanted || ring_fills(log);
}

enum copy_urgency replica_copy_urgency(const struct replica *replica)
{
    const struct log *log = &replica->log;
    uint64_t waiting = log->tail.position - log_stored(log).position;
    if (log->history.cluster_id == 0)
        return COPY_IMPOSSIBLE;
    if (log->keep.base_owed || log->keep.aside.label != 0 || ring_fills(log) ||
        replica_needs_sync(replica))
        return COPY_NOW;
    if (waiting > 0 || log_oldest_index(log) != replica->saved_history.oldest_index ||
        trim_released(replica) != replica->released)
        return COPY_SOON;
    return log->producers_owed ? COPY_SOME_TIME : COPY_NEEDLESS;
}

/* The table is of use only while the point that it is tied to is synced, and not trimmed. */
static void add_producers_if_due(struct replica *replica, struct log_copy *copy, bool is_full)
{
    struct log *log = &replica->log;
    if (copy->restart)
        log->producers_from = copy->from;
    struct log_point from = log->producers_from;
    bool trimmed = hold_allows(copy->trim, from) && copy->trim.position > from.position;
    bool far = log->commit.position >= from.position + min_u64(log->ring.size, PRODUCERS_GAP);
    bool due = log->producers_owed || (trimmed && log->commit.position > from.position) ||
               (far && copy->syncs > 0 && !is_full);
    /* Saving a partial table would move it past the point of the one that is on its way. */
    if (!due || (log->producers.origin.partial && replica->tables.fetching) ||
        (MUTATED("full-disk-drops-table") && is_full))
        return;
    copy->producers = producers_encode(&log->producers, log->commit, &copy->producers_length);
    if (copy->producers == NULL)
        return;
    log->producers_owed = false;
    copy->syncs += copy->syncs == 0;
    copy->trim_last = trimmed && !MUTATED("trim-before-saving-producers");
}

/* A full disk saves its commit too: after a reboot nothing can commit, yet a trim must work. */
static void add_history_if_due(struct replica *replica, struct log_copy *copy, bool with_commit)
{
    struct log *log = &replica->log;
    const struct history_stamp *saved = &replica->saved_history;
    struct history_stamp now = {log->history.changes, log_oldest_index(log), log->commit.position};
    replica->copied_history = now;
    if (!copy->restart && now.changes == saved->changes &&
        now.oldest_index == saved->oldest_index && (now.commit == saved->commit || !with_commit))
        return;
    copy->history = history_encode(&log->history, log->commit, &copy->history_length);
    log_save_keep(log); /* its commit overrules the history's, so it must not be older */
}

static void shorten(const struct log *log, struct log_copy *copy, uint64_t most_bytes)
{
    if (slice_length(copy->records) <= most_bytes || copy->syncs > 0 || copy->history != NULL)
        return;
    struct record first = log_record_at(log, copy->from);
    copy->end = log_walk(log, point_after(copy->from, &first), copy->from.position + most_bytes);
    copy->records = slice_part(copy->records, 0, copy->end.position - copy->from.position);
}

struct log_copy replica_begin_copy(struct replica *replica, struct copy_terms terms)
{
    struct log *log = &replica->log;
    struct log_point from = log_stored(log);
    struct log_copy copy = {
        .restart = log->keep.base_owed != 0,
        .from = from,
        .trim = terms.trim,
        .records = ring_slice(&log->ring, from.position, log->tail.position - from.position),
        .end = log->tail,
        .commit = log->commit,
        .syncs = terms.syncs + (log->keep.base_owed && terms.syncs == 0),
    };
    add_producers_if_due(replica, &copy, terms.is_full);
    add_history_if_due(replica, &copy, terms.is_full || terms.is_last);
    shorten(log, &copy, terms.most_bytes);
    replica->released = trim_released(replica);
    replica->trimming_ahead =
        terms.is_full && !copy.restart ? trim_oldest_to_keep(replica, true) : 0;
    log->copying = true;
    log->copying_cuts = log->cuts;
    return copy;
}

bool replica_end_copy(struct replica *replica, const struct log_copy *copy, bool succeeded)
{
    struct log *log = &replica->log;
    if (copy->history_saved)
        replica->saved_history = replica->copied_history;
    if (copy->producers_saved)
        log->producers_from = copy->commit;
    log->producers_owed |= copy->producers != NULL && !copy->producers_saved;
    /* Otherwise it would seem to lack entries that are kept. */
    if (!log_copy_is_void(log) &&
        min_u64(replica->trimming_ahead, copy->first.index + 1) > log_untrimmed_index(log))
        history_raise_trim(&log->history, min_u64(replica->trimming_ahead, copy->first.index + 1));
    bool counts = succeeded && !log_copy_is_void(log);
    log->copying = false;
    if (counts) {
        log_disk_advanced(log, copy->end, copy->syncs > 0);
    } else if (copy->producers_saved && !log->keep.base_owed &&
               copy->commit.position > log_stored(log).position) {
        /* No cut reaches a commit, and the next copy must not drop what the table is tied to. */
        log_disk_advanced(log, copy->commit, true);
    }
    log_begin_at(log, copy->first);
    registries_forget(&log->history.registries, log->first.position,
                      min_u64(log->commit.position, log->synced));
    return counts;
}

void replica_end_aside(struct replica *replica, struct log_point first, bool succeeded)
{
    struct log *log = &replica->log;
    /* A trim may have taken the point that the saved table is tied to. */
    log->producers_owed |= first.position > log->producers_from.position;
    log_begin_at(log, first);
    if (succeeded)
        log_disk_set_aside(log);
}

void *replica_encode_producers(struct replica *replica, struct log_point at, size_t *length)
{
    struct producers *producers = &replica->log.producers;
    return at.index == replica->log.tail.index
               ? table_encode(&producers->tail, producers->origin, at, length)
               : producers_encode(producers, at, length);
}
