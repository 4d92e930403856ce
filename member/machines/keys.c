#include "member/machines/keys.h"

#include <stdlib.h>

bool keys_open(struct keys *keys, struct member_sessions *sessions, const struct handover *handover,
               struct log_reader reader)
{
    struct context *context = sessions->context;
    struct applier *applier = &keys->applier;
    reader.done = playback_read_done;
    reader.owner = &applier->playback;
    *applier = (struct applier){context, .playback = {context, .reader = reader}};
    keys->commands = (struct commands){context, applier, handover,
                                       .copy = malloc(context->settings.max_command_bytes)};
    keys->fence.commands = keys->orphans.commands = &keys->commands;
    keys->saver = (struct saver){&keys->commands, .chunk = malloc(SAVER_CHUNK_BYTES)};
    keys->lookups = (struct lookups){context, sessions, .applier = applier};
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
    has_more |= lookups_tend(&keys->lookups);
    keys->due_ns = min_u64(min_u64(keys->applier.tidy_ns, keys->commands.due_ns),
                           min_u64(keys->saver.due_ns, keys->lookups.due_ns));
    return has_more;
}
