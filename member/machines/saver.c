#include "member/machines/saver.h"

static void begin_if_due(struct saver *saver)
{
    const struct context *context = saver->commands->context;
    struct applier *applier = saver->commands->applier;
    const struct machine *machine =
        registry_find_id(log_latest_registry(context->log), applier->source.id);
    if (!applier_is_between_commands(applier) ||
        playback_at(&applier->playback).position <
            max_u64(machine->from.position, machine->snapshot_end) ||
        !snapshot_is_due(context, machine, kv_state_bytes(applier->kv)))
        return;
    kv_freeze(applier->kv);
    saver->draft =
        snapshot_begin(context, machine->id, context->host.random(context->host.context) | 1,
                       playback_at(&applier->playback));
    saver->draft.command_bytes = applier->command_bytes;
    saver->generation = applier->generation;
    saver->is_saving = true;
    saver->has_all = false;
    saver->length = 0;
}

static void end(struct saver *saver)
{
    const struct applier *applier = saver->commands->applier;
    if (saver->generation == applier->generation)
        kv_thaw(applier->kv);
    saver->is_saving = false;
}

/* If the ring or the registry makes it wait, the next commit or heartbeat gives it a turn. */
static bool save_some(struct saver *saver)
{
    struct context *context = saver->commands->context;
    size_t most = min_u64(SAVER_CHUNK_BYTES, context->settings.max_entry_bytes);
    /*
     * Commits queue behind a chunk, so it is half full unless the log grows fast. Then the save
     * hurries, since every version that is overwritten meanwhile stays in memory.
     */
    uint64_t rest_ns = snapshot_rest_ns(context, &saver->draft, most / 2);
    size_t capacity = rest_ns > 0 ? most / 2 : most;
    uint64_t rested_ns = saver->draft.heard_ns + rest_ns;
    uint64_t budget = KEYS_BUDGET;
    if (context->now_ns < rested_ns) {
        saver->due_ns = rested_ns;
        return false;
    }
    if (!saver->has_all && saver->length < capacity)
        saver->has_all =
            kv_save(saver->commands->applier->kv, saver->chunk, capacity, &saver->length, &budget);
    if (!saver->has_all && saver->length < capacity)
        return true;
    if (saver->length > 0 &&
        !snapshot_add(context, &saver->draft, slice_of(saver->chunk, saver->length)))
        return false;
    saver->length = 0;
    if (saver->has_all && snapshot_close(context, &saver->draft, 0))
        end(saver);
    return !saver->has_all;
}

bool saver_tend(struct saver *saver)
{
    const struct commands *commands = saver->commands;
    const struct context *context = commands->context;
    uint64_t epoch = replica_leading_epoch(context->replica);
    saver->due_ns = UINT64_MAX;
    if (saver->is_saving &&
        (saver->draft.epoch != epoch || saver->generation != commands->applier->generation))
        end(saver);
    if (epoch == 0 || commands->handover->is_draining || context->stop != STOP_NOT_ASKED ||
        commands_state(commands) != KEYS_READY)
        return false;
    if (!saver->is_saving)
        begin_if_due(saver);
    return saver->is_saving && save_some(saver);
}
