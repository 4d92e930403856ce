#include "member/disk/copy.h"

#include <stdlib.h>

#include "common/base/mutation.h"

/* With nobody waiting for a sync, one is made after this many timeouts. */
#define TIMEOUTS_PER_SYNC 4

/*
 * Jobs take turns, so copies are kept small while somebody catches up from the disk. One who comes
 * back at once can then read faster than the log grows. A slower one just never waits long.
 */
#define EAGER_READER_NS (3 * MILLISECOND)
#define EAGER_READS_PER_COPY 16
#define MOST_COPIES_PER_SCAN 3
#define READER_NS (50 * MILLISECOND)
#define READS_PER_COPY 4

static void aside_done(void *owner)
{
    struct copier *copier = owner;
    const struct disk_job *job = &copier->aside_job;
    disk_note_fullness(copier->disk, job);
    replica_end_aside(copier->context->replica, job->aside.first, job->result == STORE_OK);
    context_ready(copier->context, WORK_ROLE);
}

static void note_copied(struct copier *copier, const struct copy_order *copy)
{
    copier->marked = copy->mark;
    copier->is_sealed = copy->log.syncs > 1;
    copier->retain_from = copy->retain_from;
    copier->retractions = copier->context->log->retractions;
    if (copier_retains_from(copier) != 0)
        context_ready(copier->context, WORK_ROLE);
}

static void copy_done(void *owner)
{
    struct copier *copier = owner;
    struct context *context = copier->context;
    const struct disk_job *job = &copier->job;
    const struct copy_order *copy = &job->copy;
    disk_note_fullness(copier->disk, job);
    if (job->result != STORE_OK && job->result != STORE_FULL)
        context_fail(context, "cannot write the log", job->error.text);
    if (job->result == STORE_OK && copy->log.syncs > 0)
        meter_sync_ended(copier->meter, copier->synced_ns);
    if (copy->log.history != NULL && (copy->log.history_saved || !copy->log.restart))
        state_take_headroom(copier->state, copy->has_headroom);
    if (replica_end_copy(context->replica, &copy->log, job->result == STORE_OK))
        note_copied(copier, copy);
    context_ready(context, WORK_PROGRESS | WORK_COPY);
}

uint64_t copier_retains_from(const struct copier *copier)
{
    const struct log *log = copier->context->log;
    struct log_point from = copier->retain_from;
    bool is_due = copier->context->settings.retain_bytes != 0 &&
                  copier->retractions == log->retractions && from.position > log->first.position &&
                  from.position <= log->commit.position &&
                  from.index + 1 > max_u64(log->history.proposed_oldest_index, 1);
    return is_due ? from.index + 1 : 0;
}

/* An idle log gets one more sync, which moves the mark over its last batch. */
static bool mark_is_due(const struct copier *copier)
{
    const struct context *context = copier->context;
    return copier->marked < context->log->tail.position &&
           context->now_ns - copier->synced_ns >= TIMEOUTS_PER_SYNC * context->settings.timeout_ns;
}

/* Copies are batched, since waking the disk thread costs more than many commits. */
static bool copy_is_due(const struct copier *copier, struct log_hold hold)
{
    const struct context *context = copier->context;
    if (copier->job.busy || copier->aside_job.busy || copier->is_sealed)
        return false;
    enum copy_urgency urgency = replica_copy_urgency(context->replica);
    uint64_t rested_ns = context->now_ns - copier->copied_ns;
    bool is_sealing = context->stop == STOP_SEALING;
    if (urgency == COPY_IMPOSSIBLE)
        return false;
    if (copier->disk->is_full && (!is_sealing || copier->is_last))
        return rested_ns >= context->settings.timeout_ns;
    if (urgency == COPY_NOW || is_sealing || mark_is_due(copier))
        return true;
    if (urgency == COPY_SOON || (copier->trim_held && (hold.index > copier->held.index ||
                                                       hold.position > copier->held.position)))
        return rested_ns >= context->settings.heartbeat_ns;
    return urgency == COPY_SOME_TIME && rested_ns >= context->settings.timeout_ns;
}

void copier_note_scan(struct copier *copier)
{
    copier->scan_ns = copier->context->now_ns;
    copier->copies_since_scan = 0;
    context_ready(copier->context, WORK_COPY);
}

/*
 * Small copies alone would follow each other whenever the reader lacks a processor. Only a leader's
 * copies set the writers' pace, and nobody who waits for a sync is held up.
 */
static bool waits_for_scan(const struct copier *copier)
{
    const struct context *context = copier->context;
    return context->now_ns < copier->scan_ns + EAGER_READER_NS &&
           copier->copies_since_scan >= MOST_COPIES_PER_SCAN && context->stop == STOP_NOT_ASKED &&
           replica_leading_epoch(context->replica) != 0 && !replica_needs_sync(context->replica);
}

void copier_close(struct copier *copier)
{
    free(copier->job.copy.log.history);
    free(copier->job.copy.log.producers);
}

static uint64_t most_bytes(const struct copier *copier)
{
    uint64_t read_bytes = copier->context->log->write_span;
    uint64_t since_ns = copier->context->now_ns - copier->disk->read_ns;
    if (since_ns >= READER_NS)
        return UINT64_MAX;
    return read_bytes / (since_ns < EAGER_READER_NS ? EAGER_READS_PER_COPY : READS_PER_COPY);
}

static void submit_copy(struct copier *copier, struct log_hold trim, struct log_hold hold)
{
    struct context *context = copier->context;
    copier->trim_held =
        !context->log->keep.base_owed && (hold.index < trim.index || hold.position < trim.position);
    copier->held = hold;
    struct copy_terms terms = {
        .trim = copier->trim_held ? hold_both(hold, trim) : trim,
        .syncs = copier->is_last ? 2 : replica_needs_sync(context->replica) || mark_is_due(copier),
        .most_bytes = most_bytes(copier),
        .is_full = copier->disk->is_full,
        .is_last = copier->is_last,
    };
    bool is_leisurely = replica_copy_urgency(context->replica) != COPY_NOW &&
                        terms.most_bytes == UINT64_MAX && context->stop == STOP_NOT_ASKED;
    struct copy_order *copy = &copier->job.copy;
    copier_close(copier);
    *copy = (struct copy_order){
        .log = replica_begin_copy(context->replica, terms),
        .retain_bytes = context->settings.retain_bytes,
        .was_full = terms.is_full,
        .uses_reserve = terms.is_last && !MUTATED("no-reserve"),
        .reserve_is_free =
            !replica_status(context->replica).has_reserve && !copier->state->reserve_job.busy,
        .wants_headroom = !context->settings.durable,
        .is_leisurely = is_leisurely,
    };
    if (copy->log.history != NULL)
        state_expect_history(copier->state, copy->log.history_length);
    if (copy->log.syncs > 0)
        copier->synced_ns = context->now_ns;
    copier->marked = min_u64(copier->marked, context->log->synced); /* a cut lowers the mark */
    disk_submit(copier->disk, &copier->job, JOB_COPY, copy_done, copier);
}

static void submit_aside(struct copier *copier, struct log_hold trim)
{
    const struct log *log = copier->context->log;
    /* The segments still reach beyond the log's stored part, and no trim may touch that end. */
    struct log_hold limit = {UINT64_MAX, log->keep.base_owed ? 0 : log_stored(log).position};
    copier->aside_job.aside =
        (struct aside_order){.what = log->keep.aside, .trim = hold_both(trim, limit)};
    disk_submit(copier->disk, &copier->aside_job, JOB_SET_ASIDE, aside_done, copier);
}

void copier_tend(struct copier *copier, struct log_hold hold)
{
    struct context *context = copier->context;
    if (copier->disk->is_full)
        hold = NO_HOLD;
    copier->due_ns = UINT64_MAX;
    if (!copy_is_due(copier, hold))
        return;
    if (waits_for_scan(copier)) {
        copier->due_ns = copier->scan_ns + EAGER_READER_NS;
        return;
    }
    copier->copies_since_scan++;
    struct log_hold trim = replica_trim_limit(context->replica, copier->disk->is_full);
    copier->copied_ns = context->now_ns;
    copier->is_last = context->stop == STOP_SEALING;
    if (context->log->keep.aside.label != 0)
        submit_aside(copier, hold_both(trim, hold));
    else
        submit_copy(copier, trim, hold);
}
