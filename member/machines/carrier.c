#include "member/machines/carrier.h"

#include "common/base/mutation.h"

#define BURST_BYTES (32 * KIB)
#define RECORDS_PER_STEP 1024

/* What the other machines hold. No entry behind that is in the way. */
static struct log_hold others_hold(const struct registry *registry)
{
    struct log_hold hold = NO_HOLD;
    for (size_t i = 0; i < registry->count; i++) {
        const struct machine *machine = &registry->machines[i];
        if (strcmp(machine->name, CARRIED_NAME) == 0)
            continue;
        hold = hold_both(hold, machine_hold(machine));
        hold.index = min_u64(hold.index, machine->from.index);
    }
    return hold;
}

/* Readers of a trimmed log can tell only the latest recovery's era, and the one before it. */
static bool eras_would_stay_known(const struct log *log)
{
    struct recovery latest = log_recovery(log);
    uint64_t oldest = log_oldest_index(log);
    return latest.era == 0 || latest.index < oldest ||
           history_era_of(&log->history, oldest) == latest.previous_era ||
           MUTATED("carrying-forgets-eras");
}

/* Copies make snapshots due, which are then spent. An idle cluster must not go round on that. */
static bool is_worth_copying_again(const struct machine *earlier, struct log_hold hold,
                                   uint64_t spent)
{
    bool is_in_the_way =
        earlier->snapshot_end <= hold.position || earlier->next_index <= hold.index;
    return (is_in_the_way && spent >= earlier->snapshot_bytes) || MUTATED("carrying-feeds-itself");
}

/* When the store's spent bytes are half of what would go, so the copies never cost more. */
static bool is_due(const struct context *context, const struct machine *store, struct log_hold hold)
{
    const struct log *log = context->log;
    const struct machine *earlier = log_carried(log);
    uint64_t spent = store->command_bytes - store->carried_at_bytes;
    if (earlier != NULL && !is_worth_copying_again(earlier, hold, spent))
        return false;
    return context->settings.retain_bytes == 0 &&
           spent >= context->settings.snapshot_gap_bytes / 2 &&
           hold.index >= log_oldest_index(log) && hold.position > log->first.position &&
           spent >= (hold.position - log->first.position) / 2 && eras_would_stay_known(log);
}

static void begin(struct carrier *carrier, const struct machine *store, struct log_hold hold)
{
    const struct context *context = carrier->context;
    const struct log *log = context->log;
    const struct machine *earlier = log_carried(log);
    carrier->draft =
        snapshot_begin(context, 0, context->host.random(context->host.context) | 1, log->tail);
    carrier->first_index = log_oldest_index(log);
    carrier->last_index = max_u64(hold.index, earlier != NULL ? earlier->next_index - 1 : 0);
    carrier->command_bytes = store->command_bytes;
    carrier->earlier_end = earlier != NULL ? earlier->snapshot_end : 0;
    carrier->reading = (struct carried_place){0};
    carrier->written = (struct carried_place){.index = carrier->first_index - 1};
    playback_move(&carrier->playback, earlier != NULL ? earlier->from : log->first);
}

/* Only by a registry that has committed, since the playback reads no further than that. */
static void look_for_work(struct carrier *carrier)
{
    const struct log *log = carrier->context->log;
    const struct registry *registry = log_latest_registry(log);
    if (registry->count == 0 || registry != log_committed_registry(log))
        return;
    const struct machine *store = registry_find(registry, KEY_STORE_NAME);
    const struct machine *earlier = registry_find(registry, CARRIED_NAME);
    if (earlier != NULL && earlier->next_index <= log_oldest_index(log))
        registrar_drop(carrier->context, earlier->id);
    else if (store != NULL && is_due(carrier->context, store, others_hold(registry)))
        begin(carrier, store, others_hold(registry));
}

/* False if the ring has no room. */
static bool copy(struct carrier *carrier, struct record original, struct slice payload)
{
    struct replica *replica = carrier->context->replica;
    uint64_t entries = original.kind == RECORD_BATCH ? batch_count(payload) : 1;
    struct carried_place place = {original.index - entries, original.epoch};
    if (memcmp(&place, &carrier->written, sizeof place) != 0 &&
        !replica_append_bulk(replica, (struct record){.kind = RECORD_LABEL},
                             slice_of(&place, sizeof place)))
        return false;
    carrier->written = place;
    struct record record = original;
    record.kind = RECORD_CARRIED;
    record.flags |= original.kind == RECORD_BATCH ? RECORD_WAS_BATCH : 0;
    if (!replica_append_bulk(replica, record, payload))
        return false;
    carrier->written.index = original.index;
    carrier->draft.bytes += record_size(original.length);
    return true;
}

/* First come the earlier copies, and then the entries behind them. False if it has to wait. */
static bool carry_next(struct carrier *carrier, uint64_t *budget)
{
    struct playback *playback = &carrier->playback;
    if (carrier->earlier_end != 0 && playback_at(playback).position >= carrier->earlier_end) {
        carrier->earlier_end = 0;
        playback_move(playback, carrier->context->log->first);
    }
    if (!playback_load(playback, budget))
        return false;
    struct carried_place place = carrier->reading;
    struct record original = playback->records.record;
    bool has_entries = carrier->earlier_end != 0
                           ? carried_pass(&place, &playback->records, &original)
                           : record_has_entries(&original);
    if (has_entries && original.index > carrier->written.index &&
        !copy(carrier, original, cursor_payload(&playback->records)))
        return false;
    carrier->reading = place;
    cursor_advance(&playback->records);
    return true;
}

static bool finish(struct carrier *carrier)
{
    struct context *context = carrier->context;
    struct registry registry = *log_latest_registry(context->log);
    const struct machine *earlier = registry_find(&registry, CARRIED_NAME);
    const struct machine *store = registry_find(&registry, KEY_STORE_NAME);
    if (store != NULL)
        registry.machines[store - registry.machines].carried_at_bytes = carrier->command_bytes;
    size_t place = earlier != NULL ? (size_t)(earlier - registry.machines) : registry.count++;
    registry.machines[place] = (struct machine){.id = carrier->draft.id,
                                                .next_index = carrier->written.index + 1,
                                                .from = carrier->draft.from,
                                                .snapshot_id = carrier->draft.id,
                                                .snapshot_bytes = carrier->draft.bytes,
                                                .snapshot_end = carrier->draft.end,
                                                .first_index = carrier->first_index,
                                                .name = CARRIED_NAME};
    return replica_append_registry(context->replica, &registry);
}

/* Until they are registered, only a kept entry before them keeps the copies from being trimmed. */
static bool is_overtaken_by_trim(const struct carrier *carrier)
{
    const struct log *log = carrier->context->log;
    if (carrier->written.index >= carrier->last_index)
        return log->history.proposed_oldest_index > carrier->last_index ||
               carrier->draft.from.position < log->first.position;
    return playback_at(&carrier->playback).position < log->first.position ||
           log_oldest_index(log) > carrier->written.index + 1;
}

/* If the ring or the registry makes it wait, the next commit or heartbeat gives it a turn. */
static bool carry_some(struct carrier *carrier)
{
    struct context *context = carrier->context;
    struct draft_snapshot *draft = &carrier->draft;
    uint64_t until_bytes = draft->bytes + BURST_BYTES;
    uint64_t budget = UINT64_MAX;
    bool goes_on = true;
    for (int i = 0; goes_on && i < RECORDS_PER_STEP && draft->bytes < until_bytes &&
                    carrier->written.index < carrier->last_index;
         i++)
        goes_on = carry_next(carrier, &budget);
    if (draft->bytes + BURST_BYTES > until_bytes) {
        carrier->due_ns =
            context->now_ns +
            snapshot_rest_ns(context, draft, draft->bytes + BURST_BYTES - until_bytes);
        draft->end = context->log->tail.position;
        context_ready(context, WORK_COPY);
    }
    if (carrier->written.index < carrier->last_index)
        return goes_on && carrier->due_ns == UINT64_MAX;
    if (is_overtaken_by_trim(carrier) || finish(carrier))
        draft->epoch = 0;
    return false;
}

bool carrier_tend(struct carrier *carrier)
{
    const struct context *context = carrier->context;
    uint64_t epoch = replica_leading_epoch(context->replica);
    if (carrier_is_busy(carrier) &&
        (carrier->draft.epoch != epoch || is_overtaken_by_trim(carrier)))
        carrier->draft.epoch = 0;
    if (carrier_is_busy(carrier) && context->now_ns < carrier->due_ns &&
        carrier->due_ns != UINT64_MAX)
        return false;
    carrier->due_ns = UINT64_MAX;
    if (epoch == 0 || !replica_established(context->replica) || carrier->handover->is_draining ||
        context->stop != STOP_NOT_ASKED)
        return false;
    if (!carrier_is_busy(carrier))
        look_for_work(carrier);
    return carrier_is_busy(carrier) && carry_some(carrier);
}
