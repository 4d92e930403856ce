#include "consensus/outline.h"

#include "common/base/mutation.h"

void outline_make(struct outline *outline, const struct log *log, uint64_t around_epoch)
{
    const struct history *history = &log->history;
    size_t end = history->count;
    if (around_epoch != 0)
        end = min_u64(max_u64(history_count_through(history, around_epoch), 1), end);
    size_t begin = end - min_u64(end, OUTLINE_SPANS);
    *outline = (struct outline){
        .base = log_base(log),
        .commit = log->commit.position,
        .recovery = log_recovery(log),
        .span_count = end - begin,
        .has_earlier = begin > 0,
    };
    for (size_t i = begin; i < end; i++)
        outline->spans[i - begin] = history->spans[i];
    if (end < history->count)
        outline->next = history->spans[end];
}

/* What follows that span in their log, if the window has it. */
static const struct span *span_after(const struct outline *theirs, const struct span *span)
{
    for (size_t i = 0; i < theirs->span_count; i++) {
        if (span_is_same(&theirs->spans[i], span))
            return i + 1 < theirs->span_count ? &theirs->spans[i + 1] : &theirs->next;
    }
    return NULL;
}

/* Two logs that share a span agree up to where the shorter of them leaves it. */
static enum match find_common(const struct outline *theirs, const struct log *log,
                              struct log_point *common)
{
    *common = log->tail;
    for (size_t i = log->history.count; i > 0; i--) {
        const struct span *own = &log->history.spans[i - 1];
        if (theirs->next.epoch != 0 && own->epoch >= theirs->next.epoch)
            return MATCH_OUT_OF_WINDOW;
        if (own->epoch < theirs->spans[0].epoch)
            return theirs->has_earlier ? MATCH_OUT_OF_WINDOW : MATCH_NONE;

        const struct span *after = span_after(theirs, own);
        if (after == NULL) {
            *common = own->start;
            continue;
        }
        /* The leader's own epoch has no end, so a late or repeated request never cuts it. */
        if (after->epoch != 0 && after->start.position < common->position)
            *common = after->start;
        return MATCH_FOUND;
    }
    return MATCH_NONE;
}

static bool has_era(const struct log *log, uint64_t era)
{
    for (size_t i = 0; i < log->history.count; i++) {
        const struct recovery *own = &log->history.spans[i].recovery;
        if (own->era == era || own->previous_era == era)
            return true;
    }
    return false;
}

/* One that this log has been through and has since trimmed away is older than all that it has. */
static bool is_new_to(const struct log *log, const struct recovery *recovery)
{
    const struct history *history = &log->history;
    uint64_t confirmed = log_rank(log).tail;
    for (size_t i = 0; i < history->count && history->spans[i].start.position < confirmed; i++) {
        const struct recovery *own = &history->spans[i].recovery;
        if (own->era == recovery->era || (i == 0 && own->epoch >= recovery->epoch))
            return false;
    }
    return recovery->era != 0;
}

/* Rule 12: its votes were counted by a list that had been replaced, so it speaks for nobody. */
static bool is_stale(const struct log *log, const struct recovery *recovery)
{
    const struct configuration *configuration = &log->history.membership.settled;
    return recovery->configuration_version < configuration->version &&
           recovery->era != configuration->era;
}

static enum accord find_accord(const struct outline *theirs, const struct log *log,
                               const struct comparison *found)
{
    uint64_t used = log_used_recovery_end(log);
    uint64_t firm = max_u64(log->commit.position, used);
    bool lacks = found->differs_from < firm;
    /* All that a recovery of format 1 has left is a generation above the epochs before it. */
    if (log_last_epoch(log) < log->history.membership.settled.generation)
        return ACCORD_RECOVERED;
    if (!is_new_to(log, &theirs->recovery))
        return lacks ? (MUTATED("fork-is-overwritten") ? ACCORD_RECOVERED : ACCORD_NONE)
                     : ACCORD_WHOLE;
    bool may_lack = lacks || (found->match == MATCH_NONE && firm > 0);
    if (may_lack && is_stale(log, &theirs->recovery) && !MUTATED("stale-recovery-counts"))
        return ACCORD_NONE;
    return found->differs_from < used ? ACCORD_RIVAL : ACCORD_RECOVERED;
}

struct comparison outline_compare(const struct outline *theirs, const struct log *log)
{
    struct comparison found = {.match = MATCH_NONE};
    if (log->history.cluster_id == theirs->base.cluster_id)
        found.match = find_common(theirs, log, &found.common);
    found.differs_from = found.common.position;
    /* What lies before their base cannot be compared, unless their recovery cut it off. */
    if (found.match == MATCH_NONE)
        found.differs_from = min_u64(found.differs_from, theirs->base.first.position);
    if (found.match != MATCH_FOUND && is_new_to(log, &theirs->recovery))
        found.differs_from = min_u64(found.differs_from, theirs->recovery.position);
    found.accord = find_accord(theirs, log, &found);

    if (found.common.position < log->first.position ||
        (found.match == MATCH_FOUND && found.common.position < theirs->base.first.position))
        found.match = MATCH_NONE;
    return found;
}

bool outline_hides_a_cut(const struct outline *theirs, const struct log *log)
{
    const struct recovery *trimmed = &theirs->base.span.recovery;
    return is_new_to(log, trimmed) &&
           (trimmed->index < log->tail.index ||
            (trimmed->previous_era != 0 && !has_era(log, trimmed->previous_era)));
}

bool outline_is_outranked(const struct outline *theirs, struct log_rank rank, const struct log *log)
{
    if (!rank_is_ahead(log_rank(log), rank))
        return false;
    struct comparison found = outline_compare(theirs, log);
    struct recovery own = log_recovery(log);
    /* Unless they have committed other records where our end lies, and no recovery put it there. */
    return found.match != MATCH_FOUND || found.differs_from >= theirs->commit ||
           found.differs_from < recovery_end(&own) || found.accord != ACCORD_WHOLE;
}
