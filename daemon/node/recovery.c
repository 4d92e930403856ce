#include "daemon/node/state.h"

static enum reply_status judge(const struct node *node, int *source)
{
    enum recovery_advice advice = election_advise_recovery(&node->election, source);
    /* Its majority would be one of a list that it knows to be stale. */
    if (node->members.unlisted)
        return REPLY_REFUSED;
    if (node->replica.disputed != 0)
        return REPLY_FORKED;
    return advice == RECOVERY_POSSIBLE     ? REPLY_OK
           : advice == RECOVERY_NOT_NEEDED ? REPLY_INVALID
                                           : REPLY_UNAVAILABLE;
}

static void take_order(struct node *node, int asker, uint32_t hops)
{
    struct recovery_order *order = &node->recovery;
    if (order->until_ns == 0) {
        *order = (struct recovery_order){.above = election_highest_ceiling(&node->election)};
        node_note(node, "recovering the cluster, as asked through member %d", asker);
    }
    order->until_ns = node_now(node) + steer_patience_ns(node);
    order->hops = hops;
    node->stirred = true;
}

static bool pass_on(struct node *node, int source, uint32_t hops)
{
    struct message_head message = {.kind = MESSAGE_RECOVER, .flags = hops};
    return node_send(node, source, &message, sizeof message);
}

enum reply_status recovery_request(struct node *node, bool act, int *source)
{
    enum reply_status status = judge(node, source);
    if (status != REPLY_OK || !act)
        return status;
    if (*source != node->settings.self)
        return pass_on(node, *source, MAX_MEMBERS) ? REPLY_OK : REPLY_UNAVAILABLE;
    take_order(node, node->settings.self, MAX_MEMBERS);
    return REPLY_OK;
}

void recovery_receive(struct node *node, int peer, const void *bytes, size_t length)
{
    struct message_head message;
    int source = NO_MEMBER;
    if (message_take(&message, sizeof message, bytes, length) && judge(node, &source) == REPLY_OK)
        take_order(node, peer, message.flags);
}

static bool ceilings_are_raised(const struct node *node, uint64_t seen)
{
    const struct liveness *view = &node->election.liveness;
    FOR_MEMBERS (member, view->alive & ~node->replica.forked) {
        if (view->beats[member].ceiling < epoch_above(seen, view->self))
            return false;
    }
    return true;
}

static void try_campaign(struct node *node)
{
    struct recovery_order *order = &node->recovery;
    int source = NO_MEMBER;
    uint64_t seen = max_u64(order->above, election_highest_promise(&node->election));
    if (node_now(node) < order->retry_at_ns || judge(node, &source) != REPLY_OK)
        return;
    if (source != node->settings.self) {
        if (order->hops > 0 && pass_on(node, source, order->hops - 1))
            order->until_ns = 0;
    } else if (ceilings_are_raised(node, seen)) {
        order->retry_at_ns = node_now(node) + node->settings.timeout_ns;
        replica_recover(&node->replica, seen);
    }
}

/* The operator has accepted a loss as things stood, so the order lapses once there is a leader. */
void recovery_tend(struct node *node)
{
    struct recovery_order *order = &node->recovery;
    const struct replica *replica = &node->replica;
    if (order->until_ns == 0)
        return;
    if (replica_is_recovering_cluster(replica)) {
        if (replica->role == ROLE_LEADER)
            order->until_ns = node_now(node) + steer_patience_ns(node);
    } else if (node->steering.stop != STOP_NOT_ASKED || replica_established(replica) ||
               (node->steering.leader_epoch != 0 &&
                epoch_owner(node->steering.leader_epoch) != replica->self)) {
        order->until_ns = 0;
    } else if (node_now(node) >= order->until_ns) {
        node_note(node, "giving up the recovery: it is not needed, or too few members take part");
        order->until_ns = 0;
    } else {
        try_campaign(node);
    }
}
