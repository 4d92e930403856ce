#include "consensus/lineage.h"

struct lineage lineage_of(const struct log *log)
{
    if (log->commit.position == 0)
        return (struct lineage){0};
    return (struct lineage){log->history.cluster_id,
                            history_era_at(&log->history, log->commit.position)};
}

uint64_t lineage_era_of(const struct log *log, uint64_t index)
{
    return history_era_of(&log->history, index);
}

uint64_t lineage_era_start(const struct log *log, uint64_t index)
{
    const struct history *history = &log->history;
    for (size_t i = history->count; i > 0; i--) {
        const struct recovery *recovery = &history->spans[i - 1].recovery;
        if (recovery->era != 0 && recovery->index < index)
            return recovery->index + 1;
    }
    return 0;
}

static uint64_t commit_epoch(const struct log *log)
{
    return history_span_before(&log->history, log->commit.position).epoch;
}

struct known_commit lineage_known_commit(const struct log *log)
{
    return (struct known_commit){log->commit.index, (uint32_t)commit_epoch(log),
                                 log->commit.position};
}

/* Only a member that has committed in its leader's epoch is sure to know of every recovery. */
static bool is_current(const struct log *log, uint64_t leader_epoch)
{
    return leader_epoch != 0 && commit_epoch(log) == leader_epoch;
}

/* Zero if that epoch has been trimmed away. */
static uint64_t epoch_of(const struct history *history, uint64_t index)
{
    for (size_t i = history->count; i > 0; i--) {
        if (history->spans[i - 1].start.index < index)
            return history->spans[i - 1].epoch;
    }
    return 0;
}

/* Nothing is known of an entry that is long gone, but then its reader is told of the trim. */
static bool contradicts(const struct log *log, const struct entry_id *id)
{
    if (id->index < log->first.index && id->index + 1 < log_oldest_index(log))
        return false;
    uint64_t epoch = epoch_of(&log->history, id->index);
    return lineage_era_of(log, id->index) != id->era ||
           (epoch != 0 && id->epoch != 0 && epoch != id->epoch);
}

/* For a reader that has asked no leader, so this member's log may be the one that was replaced. */
static enum reply_status judge_alone(const struct log *log, uint64_t leader_epoch,
                                     const struct entry_id *id)
{
    struct lineage own = lineage_of(log);
    if (own.cluster_id != id->cluster_id)
        return own.cluster_id != 0 ? REPLY_REPLACED : REPLY_RETRY;
    bool reached = id->index <= log->commit.index;
    if (reached && !contradicts(log, id))
        return REPLY_OK;
    bool is_newer = commit_epoch(log) > id->epoch ||
                    (is_current(log, leader_epoch) && (reached || own.era != id->era));
    return is_newer ? REPLY_REPLACED : REPLY_RETRY;
}

enum reply_status lineage_judge(const struct log *log, uint64_t leader_epoch,
                                const struct read_terms *terms)
{
    const struct entry_id *after = &terms->after;
    if (terms->lineage.cluster_id == 0)
        return after->index == 0 ? REPLY_OK : judge_alone(log, leader_epoch, after);
    if (!lineage_equals(lineage_of(log), terms->lineage))
        return is_current(log, leader_epoch) ? REPLY_OUTDATED : REPLY_RETRY;
    if (after->index > log->commit.index)
        return REPLY_RETRY;
    return after->index != 0 && contradicts(log, after) ? REPLY_REPLACED : REPLY_OK;
}
