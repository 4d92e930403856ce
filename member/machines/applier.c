#include "member/machines/applier.h"

#include <stdlib.h>

#include "common/base/mutation.h"

#define RESTORE_PIECE_BYTES (16 * KIB)
#define BYTES_PER_UNIT 256

/* Restoring a newer snapshot is quicker than applying this many times its size, and a ring. */
#define HOPELESS_SNAPSHOTS 4

static struct kv *new_store(const struct context *context)
{
    const struct member_settings *settings = &context->settings;
    return kv_new(&(struct kv_settings){.limit_bytes = settings->kv_limit_bytes,
                                        .history_bytes = settings->kv_history_bytes,
                                        .max_producers = settings->max_producers,
                                        .page_bytes = settings->kv_page_bytes,
                                        .seed = context->host.random(context->host.context)});
}

static void free_at_once(struct kv *kv)
{
    for (uint64_t budget = UINT64_MAX; kv != NULL && !kv_free(kv, &budget);)
        budget = UINT64_MAX;
}

bool applier_open(struct applier *applier)
{
    applier->kv = new_store(applier->context);
    applier->history_changes = applier->tidy_ns = UINT64_MAX;
    applier->outcomes.ring = malloc(OUTCOMES_KEPT * sizeof *applier->outcomes.ring);
    applier->parts = malloc(applier->context->settings.max_command_bytes);
    return applier->outcomes.ring != NULL && applier->parts != NULL;
}

void applier_close(struct applier *applier)
{
    free_at_once(applier->kv);
    free_at_once(applier->discarded);
    free(applier->outcomes.ring);
    free(applier->parts);
}

static void replace_store(struct applier *applier)
{
    applier->discarded = applier->kv;
    applier->kv = new_store(applier->context);
    applier->generation++;
    applier->is_busy = applier->outcomes.is_late = false;
    applier->parts_length = applier->restored_bytes = 0;
    applier->outcomes.epoch = 0;
}

static void start_from(struct applier *applier, const struct machine *machine)
{
    const struct log *log = applier->context->log;
    replace_store(applier);
    applier->source = machine != NULL ? *machine : (struct machine){0};
    applier->retractions = log->retractions;
    applier->command_bytes = applier->source.command_bytes;
    playback_move(&applier->playback, applier->source.from);
    if (machine == NULL)
        applier->stage = APPLIER_UNUSED;
    else if (machine->from.position < log->first.position)
        applier->stage = APPLIER_STRANDED;
    else
        applier->stage = machine->snapshot_id != 0 ? APPLIER_RESTORING : APPLIER_APPLYING;
}

/* Whether the store may have commands that this log has lost, or cannot get the next ones. */
static bool has_lost_its_log(const struct applier *applier)
{
    const struct log *log = applier->context->log;
    uint64_t position = playback_at(&applier->playback).position;
    return (applier->retractions != log->retractions && !MUTATED("store-survives-recovery")) ||
           (position < log->first.position && applier->stage != APPLIER_STRANDED);
}

static bool is_hopelessly_behind(const struct applier *applier, const struct machine *machine)
{
    uint64_t position = playback_at(&applier->playback).position;
    uint64_t far = HOPELESS_SNAPSHOTS * machine->snapshot_bytes + applier->context->log->ring.size;
    return applier->stage == APPLIER_APPLYING && position + far < machine->from.position;
}

static bool must_start_over(const struct applier *applier, const struct machine *machine)
{
    if (machine == NULL || applier->stage == APPLIER_UNUSED)
        return (machine == NULL) != (applier->stage == APPLIER_UNUSED);
    return machine->id != applier->source.id || has_lost_its_log(applier) ||
           is_hopelessly_behind(applier, machine) ||
           (applier->stage == APPLIER_STRANDED &&
            machine->snapshot_id != applier->source.snapshot_id);
}

bool applier_is_outdated(const struct applier *applier)
{
    const struct log *log = applier->context->log;
    return applier->history_changes != log->history.changes ||
           (applier->reviewed_commit < log->history.proposal_end &&
            applier->reviewed_commit != log->commit.position) ||
           (applier->stage != APPLIER_UNUSED && has_lost_its_log(applier));
}

/* One store is freed before the next is given up, which bounds the memory. */
static void review(struct applier *applier)
{
    const struct log *log = applier->context->log;
    const struct machine *machine = registry_find(log_committed_registry(log), KEY_STORE_NAME);
    if (must_start_over(applier, machine)) {
        if (applier->discarded != NULL)
            return;
        start_from(applier, machine);
    }
    applier->history_changes = log->history.changes;
    applier->reviewed_commit = log->commit.position;
    applier->changes++;
}

static void strand(struct applier *applier)
{
    context_note(applier->context, "the key store's snapshot cannot be restored");
    applier->stage = APPLIER_STRANDED;
    applier->changes++;
}

static void end_restore(struct applier *applier)
{
    if (applier->restored_bytes != applier->source.snapshot_bytes ||
        !kv_end_restore(applier->kv, context_fresh_now_ns(applier->context))) {
        strand(applier);
        return;
    }
    applier->stage = APPLIER_APPLYING;
    applier->changes++;
    if (!MUTATED("restore-skips-commands"))
        playback_move(&applier->playback, applier->source.from);
}

/* False if it has to wait for the log. */
static bool restore_some(struct applier *applier, uint64_t *budget)
{
    struct cursor *records = &applier->playback.records;
    const struct record *record = &records->record;
    if (records->at.position >= applier->source.snapshot_end) {
        end_restore(applier);
        return applier->stage == APPLIER_APPLYING;
    }
    if (!playback_load(&applier->playback, budget))
        return false;
    uint64_t done = applier->restored_bytes - record->sequence;
    if (record->kind != RECORD_CHUNK || record->producer != applier->source.snapshot_id ||
        done >= record->length) {
        cursor_advance(records);
        return true;
    }
    size_t length = min_u64(record->length - done, RESTORE_PIECE_BYTES);
    applier->restored_bytes += length;
    *budget -= min_u64(*budget, length / BYTES_PER_UNIT);
    if (kv_restore(applier->kv, cursor_payload(records).part[0] + done, length,
                   context_fresh_now_ns(applier->context)))
        return true;
    strand(applier);
    return false;
}

/* A command's parts follow each other, so those before any other record were cut off. */
static void drop_parts(struct applier *applier)
{
    if (!MUTATED("torn-command-goes-on"))
        applier->parts_length = 0;
}

/* Passes over what is known to hold no command, unread. */
static void skip_lull(struct applier *applier)
{
    const struct log *log = applier->context->log;
    uint64_t position = playback_at(&applier->playback).position;
    if (position >= log->commands_end && position < log->commit.position)
        playback_move(&applier->playback, log->commit);
    else if (position >= log->lull.from && position < log->lull.to.position)
        playback_move(&applier->playback,
                      log->lull.to.position < log->commit.position ? log->lull.to : log->commit);
    else
        return;
    drop_parts(applier);
}

/* False if the command goes on in the next record. */
static bool begin_command(struct applier *applier, const struct cursor *records)
{
    const struct record *record = &records->record;
    struct kv_input input = {cursor_payload(records).part[0], record->length,
                             point_after(records->at, record).position, record->producer,
                             record->sequence};
    applier->command_bytes += record_size(record->length);
    if (applier->parts_length > 0 || (record->flags & RECORD_GOES_ON) != 0) {
        size_t room = applier->context->settings.max_command_bytes - applier->parts_length;
        memcpy(applier->parts + applier->parts_length, input.bytes, min_u64(input.length, room));
        applier->parts_length += min_u64(input.length, room);
        input.bytes = applier->parts;
        input.length = applier->parts_length;
    }
    if ((record->flags & RECORD_GOES_ON) != 0)
        return false;
    kv_begin(applier->kv, &input);
    applier->is_change = input.length >= sizeof(struct kv_command) &&
                         ((const struct kv_command *)input.bytes)->kind == KV_CHANGE;
    applier->busy_since_ns = applier->context->now_ns;
    return true;
}

static bool finish_command(struct applier *applier, uint64_t *budget)
{
    struct context *context = applier->context;
    struct kv_outcome outcome;
    uint64_t now_ns = applier->is_change ? context->now_ns : context_fresh_now_ns(context);
    if (!kv_apply(applier->kv, now_ns, budget, &outcome))
        return false;
    if (applier->playback.records.record.epoch == applier->outcomes.epoch) {
        outcomes_add(&applier->outcomes, &outcome);
        context_ready(context, WORK_ANSWERS);
    }
    applier->is_busy = false;
    applier->parts_length = 0;
    applier->changes++;
    applier->tidy_ns = 0;
    return true;
}

/* False if it has to wait for the log. */
static bool apply_some(struct applier *applier, uint64_t *budget)
{
    struct cursor *records = &applier->playback.records;
    if (!applier->is_busy) {
        if (records->at.position < applier->context->log->commit.position)
            skip_lull(applier);
        if (!playback_load(&applier->playback, budget))
            return false;
        if (records->record.kind == RECORD_COMMAND)
            applier->is_busy = begin_command(applier, records);
        else
            drop_parts(applier);
    }
    if (!applier->is_busy || finish_command(applier, budget))
        cursor_advance(records);
    return true;
}

static bool follow_log(struct applier *applier)
{
    uint64_t budget = KEYS_BUDGET;
    for (uint64_t records = 0; budget > 0 && records < 4 * KEYS_BUDGET; records++) {
        bool goes_on = applier->stage == APPLIER_APPLYING
                           ? apply_some(applier, &budget)
                           : applier->stage == APPLIER_RESTORING && restore_some(applier, &budget);
        if (!goes_on)
            return false;
    }
    return true;
}

/* Freeing has a budget of its own, so that it keeps up with any load. */
static bool free_some(struct applier *applier)
{
    uint64_t now_ns = applier->context->now_ns;
    uint64_t budget = KEYS_BUDGET;
    if (applier->discarded != NULL && kv_free(applier->discarded, &budget))
        applier->discarded = NULL;
    budget = KEYS_BUDGET;
    if (applier->stage != APPLIER_APPLYING)
        applier->tidy_ns = UINT64_MAX;
    else if (now_ns >= applier->tidy_ns)
        applier->tidy_ns = kv_tidy(applier->kv, now_ns, &budget);
    return applier->discarded != NULL || now_ns >= applier->tidy_ns;
}

bool applier_tend(struct applier *applier)
{
    struct context *context = applier->context;
    bool has_more = free_some(applier);
    if (applier_is_outdated(applier))
        review(applier);
    if (applier_is_outdated(applier))
        return true;
    has_more |= follow_log(applier);
    applier->outcomes.is_late = applier->is_busy && context->now_ns - applier->busy_since_ns >=
                                                        context->settings.heartbeat_ns;
    if (applier->outcomes.is_late)
        context_ready(context, WORK_ANSWERS);
    return has_more || applier->discarded != NULL || context->now_ns >= applier->tidy_ns;
}

static bool is_sound(const struct applier *applier)
{
    return (applier->stage == APPLIER_UNUSED || applier->stage == APPLIER_APPLYING) &&
           !applier_is_outdated(applier);
}

bool applier_has(const struct applier *applier, uint64_t position)
{
    const struct log *log = applier->context->log;
    return is_sound(applier) && position <= log->commit.position &&
           (applier->stage == APPLIER_UNUSED ||
            playback_at(&applier->playback).position >= min_u64(position, log->commands_end));
}

bool applier_is_stranded(const struct applier *applier)
{
    if (applier->stage != APPLIER_STRANDED)
        return false;
    const struct machine *machine =
        registry_find_id(log_latest_registry(applier->context->log), applier->source.id);
    return machine != NULL && machine->snapshot_id == applier->source.snapshot_id;
}

struct log_hold applier_hold(const struct applier *applier)
{
    if (applier->stage == APPLIER_RESTORING)
        return machine_hold(&applier->source);
    if (applier->stage == APPLIER_APPLYING)
        return (struct log_hold){UINT64_MAX, playback_at(&applier->playback).position};
    return NO_HOLD;
}
