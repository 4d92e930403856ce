#include "member/machines/keys.h"

#include <stdlib.h>

bool keys_open(struct keys *keys, struct member_sessions *sessions, const struct handover *handover,
               const struct users_gate *gate, struct repair *repair, uint8_t *buffers)
{
    struct context *context = sessions->context;
    struct applier *applier = &keys->applier;
    applier->context = context;
    playback_init(&applier->playback, repair, buffers, WORK_KEYS);
    keys->carrier = (struct carrier){context, .handover = handover};
    playback_init(&keys->carrier.playback, repair, buffers + context->log->write_span, WORK_KEYS);
    keys->commands = (struct commands){context, applier, handover,
                                       .copy = malloc(context->settings.max_command_bytes)};
    keys->fence.commands = keys->orphans.commands = &keys->commands;
    keys->saver = (struct saver){&keys->commands, .chunk = malloc(SAVER_CHUNK_BYTES)};
    keys->lookups = (struct lookups){context, sessions, applier, .gate = gate};
    keys->steps = (struct machine_steps){context, .applier = applier};
    context->outcomes = &applier->outcomes;
    return applier_open(applier) && keys->commands.copy != NULL && keys->saver.chunk != NULL;
}

void keys_close(struct keys *keys)
{
    fence_close(&keys->fence);
    applier_close(&keys->applier);
    free(keys->commands.copy);
    free(keys->saver.chunk);
}

bool keys_tend(struct keys *keys)
{
    bool has_more = applier_tend(&keys->applier);
    commands_tend(&keys->commands);
    has_more |= saver_tend(&keys->saver);
    has_more |= carrier_tend(&keys->carrier);
    has_more |= lookups_tend(&keys->lookups);
    keys->due_ns = min_u64(min_u64(keys->applier.tidy_ns, keys->commands.due_ns),
                           min_u64(keys->saver.due_ns, keys->lookups.due_ns));
    keys->due_ns = min_u64(keys->due_ns, keys->carrier.due_ns);
    return has_more;
}
