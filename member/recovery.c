#include "member/state.h"

/* In a message's flags, above the count of hops. */
#define ORDER_NAMES_SOURCE 0x100U

static enum reply_status judge(const struct member *node, int *source)
{
    enum recovery_advice advice = election_advise_recovery(&node->election, source);
    /* Its majority would be one of a list that it knows to be stale. */
    if (node->members.unlisted)
        return REPLY_REFUSED;
    return advice == RECOVERY_POSSIBLE     ? REPLY_OK
           : advice == RECOVERY_NOT_NEEDED ? REPLY_INVALID
                                           : REPLY_UNAVAILABLE;
}

static void take_order(struct member *node, int asker, uint32_t flags)
{
    struct recovery_order *order = &node->recovery;
    if (order->until_ns == 0) {
        *order = (struct recovery_order){.above = election_highest_ceiling(&node->election),
                                         .accepts_damage = repair_is_hopeless(node)};
        node_note(node, "recovering the cluster, as asked through member %d", asker);
    }
    order->until_ns = node_now(node) + steer_patience_ns(node);
    order->hops = flags & ~ORDER_NAMES_SOURCE;
    order->is_source = (flags & ORDER_NAMES_SOURCE) != 0;
    node->stirred = true;
}

static bool pass_on(struct member *node, int source, uint32_t flags)
{
    struct message_head message = {.kind = MESSAGE_RECOVER, .flags = flags};
    return node_send(node, source, &message, sizeof message);
}

enum reply_status recovery_request(struct member *node, bool act, int *source)
{
    enum reply_status status = judge(node, source);
    if (status != REPLY_OK || !act)
        return status;
    if (*source != node->settings.self)
        return pass_on(node, *source, MAX_MEMBERS) ? REPLY_OK : REPLY_UNAVAILABLE;
    take_order(node, node->settings.self, MAX_MEMBERS);
    return REPLY_OK;
}

void recovery_receive(struct member *node, int peer, const void *bytes, size_t length)
{
    struct message_head message;
    int source = NO_MEMBER;
    if (message_take(&message, sizeof message, bytes, length) && judge(node, &source) == REPLY_OK)
        take_order(node, peer, message.flags);
}

static uint64_t highest_seen(const struct member *node)
{
    return max_u64(node->recovery.above, election_highest_promise(&node->election));
}

/* The members that have yet to save a ceiling that lets them vote above `seen`. */
static uint16_t low_ceilings(const struct member *node, uint64_t seen)
{
    const struct liveness *view = &node->election.liveness;
    uint16_t low = 0;
    FOR_MEMBERS (member, view->alive & ~node->replica.forked) {
        if (view->beats[member].ceiling < epoch_above(seen, view->self))
            low |= member_bit(member);
    }
    return low;
}

static void try_campaign(struct member *node)
{
    struct recovery_order *order = &node->recovery;
    int source = NO_MEMBER;
    uint64_t seen = highest_seen(node);
    if (node_now(node) < order->retry_at_ns || judge(node, &source) != REPLY_OK)
        return;
    int disputant = next_member(node->replica.disputed & node->replica.refusals, NO_MEMBER);
    if (order->is_source)
        source = node->settings.self;
    if (source == node->settings.self && order->retry_at_ns != 0 && disputant != NO_MEMBER) {
        bool passed = !order->is_source && pass_on(node, disputant, ORDER_NAMES_SOURCE);
        order->until_ns = passed || order->is_source ? 0 : order->until_ns;
    } else if (source != node->settings.self) {
        if (order->hops > 0 && pass_on(node, source, order->hops - 1))
            order->until_ns = 0;
    } else if (low_ceilings(node, seen) == 0) {
        order->retry_at_ns = node_now(node) + node->settings.timeout_ns;
        replica_recover(&node->replica, seen);
    }
}

/* The operator has agreed to this log as it was shown, and to no shorter one. */
static void meet_damage(struct member *node)
{
    if (node->recovery.accepts_damage) {
        repair_give_up(node, true);
        node->recovery.accepts_damage = repair_is_hopeless(node);
        return;
    }
    node_note(node, "giving up the recovery: this member's log is damaged after entry %ju",
              (uintmax_t)node->repair.at.index);
    replica_withdraw(&node->replica, "its log is damaged");
    node->recovery.until_ns = 0;
}

/* Members that are alive, and so must take part, but do not. A refusal is an answer. */
static uint16_t holdouts(const struct member *node)
{
    const struct replica *replica = &node->replica;
    int source = NO_MEMBER;
    if (judge(node, &source) != REPLY_OK)
        return 0;
    uint16_t low = low_ceilings(node, highest_seen(node));
    if (low != 0 || node->recovery.retry_at_ns == 0 || replica->refusals != 0)
        return low;
    return replica->awaited & ~replica->votes & node->election.liveness.alive;
}

static void give_up(struct member *node)
{
    uint16_t late = holdouts(node);
    if (late != 0)
        node_note(node,
                  "giving up the recovery: it has waited in vain for %s, where a disk may hang. "
                  "Stop batond there, and run `baton recover` again",
                  members_text(late).text);
    else
        node_note(node, "giving up the recovery: it is not needed, or too few members take part");
    node->recovery.until_ns = 0;
}

/* The operator has accepted a loss as things stood, so the order lapses once there is a leader. */
void recovery_tend(struct member *node)
{
    struct recovery_order *order = &node->recovery;
    const struct replica *replica = &node->replica;
    if (order->until_ns == 0)
        return;
    if (repair_is_hopeless(node) && !replica_established(replica) &&
        node_now(node) < order->until_ns) {
        meet_damage(node);
    } else if (replica_is_recovering_cluster(replica)) {
        if (replica->role == ROLE_LEADER)
            order->until_ns = node_now(node) + steer_patience_ns(node);
    } else if (node->steering.stop != STOP_NOT_ASKED || replica_established(replica) ||
               (node->steering.leader_epoch != 0 &&
                epoch_owner(node->steering.leader_epoch) != replica->self)) {
        order->until_ns = 0;
    } else if (node_now(node) >= order->until_ns) {
        give_up(node);
    } else {
        try_campaign(node);
    }
}
