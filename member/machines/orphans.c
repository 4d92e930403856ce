#include "member/machines/orphans.h"

struct orphans_message {
    struct message_head head;
    int64_t leases[MAX_ORPHANS]; /* as many as its length says */
};

/* False if this member does not lead, or cannot act on them yet. */
static bool abandon(struct orphans *orphans, const int64_t *leases, size_t count)
{
    struct commands *commands = orphans->commands;
    if (commands_state(commands) != KEYS_READY)
        return false;
    for (size_t i = 0; i < count; i++)
        kv_abandon(commands->applier->kv, leases[i]);
    context_ready(commands->context, WORK_KEYS);
    return true;
}

static void tell(struct orphans *orphans, const int64_t *leases, size_t count)
{
    const struct context *context = orphans->commands->context;
    int leader = epoch_owner(context->leader_epoch);
    if (abandon(orphans, leases, count) || leader == NO_MEMBER || leader == context->settings.self)
        return;
    struct orphans_message message;
    message.head = (struct message_head){.kind = MESSAGE_ORPHANS};
    memcpy(message.leases, leases, count * sizeof *leases);
    context_send(context, leader, &message, sizeof message.head + count * sizeof *leases);
}

static void drop_oldest(struct orphans *orphans)
{
    orphans->count--;
    memmove(orphans->leases, orphans->leases + 1, orphans->count * sizeof *orphans->leases);
    memmove(orphans->died_ns, orphans->died_ns + 1, orphans->count * sizeof *orphans->died_ns);
}

void orphans_add(struct orphans *orphans, int64_t lease)
{
    if (orphans->count == MAX_ORPHANS)
        drop_oldest(orphans);
    orphans->leases[orphans->count] = lease;
    orphans->died_ns[orphans->count++] = orphans->commands->context->now_ns;
    tell(orphans, &lease, 1);
}

/* Every heartbeat at first, and then ever less often. */
void orphans_tend(struct orphans *orphans)
{
    const struct context *context = orphans->commands->context;
    while (orphans->count > 0 &&
           context->now_ns - orphans->died_ns[0] >= context_patience_ns(context))
        drop_oldest(orphans);
    if (orphans->count == 0)
        return;
    if (orphans->told_epoch != context->leader_epoch) {
        for (size_t i = 0; i < orphans->count && context->leader_epoch != 0; i++)
            orphans->died_ns[i] = context->now_ns;
    } else if (context->now_ns - orphans->told_ns <
               max_u64(context->settings.heartbeat_ns / 2,
                       (context->now_ns - orphans->died_ns[orphans->count - 1]) / 2)) {
        return;
    }
    orphans->told_epoch = context->leader_epoch;
    orphans->told_ns = context->now_ns;
    tell(orphans, orphans->leases, orphans->count);
}

void orphans_receive(struct orphans *orphans, const void *bytes, size_t length)
{
    struct orphans_message message;
    length = min_u64(length, sizeof message);
    memcpy(&message, bytes, length);
    abandon(orphans, message.leases, (length - sizeof message.head) / sizeof *message.leases);
}
