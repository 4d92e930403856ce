/* Rule 10: carries an operator's order to recover to the best log, and has that member campaign. */
#include "consensus/private/rules.h"

/* In a message's flags, above the count of hops. */
#define ORDER_NAMES_SOURCE 0x100U

/* Whether the live members could elect one of them, each by its own list of voters. */
static bool election_is_possible(const struct cluster_view *view)
{
    const struct beat *beats = view->beats;
    uint16_t sound = view_standing(view, STANDING_SOUND);
    if (MUTATED("recovery-judged-by-own-list"))
        return is_majority(sound, view->voters);
    FOR_MEMBERS (member, sound) {
        const struct beat *candidate = &beats[member];
        uint16_t votes = 0;
        FOR_MEMBERS (voter, sound) {
            if (!log_is_ahead(beats[voter].last_epoch, beats[voter].tail, candidate->last_epoch,
                              candidate->tail))
                votes |= member_bit(voter);
        }
        if ((candidate->flags & BEAT_LEARNER) == 0 &&
            is_quorum(votes, view_flagged(view, BEAT_IN_DOUBT), candidate->voters))
            return true;
    }
    return false;
}

/* Of equal logs, one whose member has its state goes first, and then the lowest index. */
static bool is_better_source(const struct beat *beat, const struct beat *other)
{
    if (beat->last_epoch == other->last_epoch && beat->tail == other->tail)
        return beat->standing != STANDING_BLANK && other->standing == STANDING_BLANK;
    return log_is_ahead(beat->last_epoch, beat->tail, other->last_epoch, other->tail);
}

/* Rule 15: the best log may have only the end of what a shorter one has whole. */
static bool would_lose_machines(const struct cluster_view *view, uint16_t able, int source)
{
    uint16_t partial = view_flagged(view, BEAT_PARTIAL);
    FOR_MEMBERS (member, has_member(partial, source) ? able & ~partial : 0) {
        if (view->beats[member].tail > 0 && !MUTATED("partial-log-is-recovered"))
            return true;
    }
    return false;
}

/* `source` becomes the live member with the best log, which would be the candidate. */
static enum reply_status judge(const struct replica *replica, int *source)
{
    const struct cluster_view *view = replica->view;
    uint16_t able = view->alive & ~view_standing(view, STANDING_FORKED);
    *source = next_member(able, NO_MEMBER);
    /* Its majority would be one of a list that it knows to be stale. */
    if (replica->is_unlisted)
        return REPLY_REFUSED;
    FOR_MEMBERS (member, able) {
        if (view->beats[member].backs != 0)
            return REPLY_INVALID;
        if (is_better_source(&view->beats[member], &view->beats[*source]))
            *source = member;
    }
    if (election_is_possible(view))
        return REPLY_INVALID;
    /* Each change of members was synced by a majority, so the best log has the list that counts. */
    if (*source == NO_MEMBER || !is_majority(able, view->beats[*source].voters))
        return REPLY_UNAVAILABLE;
    return would_lose_machines(view, able, *source) ? REPLY_DAMAGED : REPLY_OK;
}

/* Above this lies no promise of a member whose beat has been seen, even one that it forgot. */
static uint64_t highest_ceiling(const struct cluster_view *view)
{
    uint64_t highest = 0;
    FOR_MEMBERS (member, view->members)
        highest = max_u64(highest, view->beats[member].ceiling);
    return highest;
}

static void take_order(struct replica *replica, int asker, uint32_t flags, uint64_t shown_last)
{
    struct recovery_order *order = &replica->order;
    if (order->until_ns == 0) {
        *order = (struct recovery_order){.above = highest_ceiling(replica->view)};
        NOTE(replica, "recovering the cluster, as asked through member %d", asker);
    }
    order->until_ns = replica->now_ns + patience_ns(replica->timeout_ns);
    order->hops = flags & ~ORDER_NAMES_SOURCE;
    order->is_source = (flags & ORDER_NAMES_SOURCE) != 0;
    order->shown_last = shown_last;
}

static bool pass_on(struct replica *replica, int source, uint32_t flags, uint64_t shown_last)
{
    struct recover_message message = {{.kind = MESSAGE_RECOVER, .flags = flags}, shown_last};
    return replica_send(replica, source, &message, sizeof message);
}

enum reply_status replica_ask_recovery(struct replica *replica, struct recover_body order,
                                       int *source)
{
    enum reply_status status = judge(replica, source);
    if (status != REPLY_OK || order.start != 1)
        return status;
    uint64_t shown_last =
        order.shown_last != 0 ? order.shown_last : replica->view->beats[*source].last_index;
    if (*source != replica->self)
        return pass_on(replica, *source, MAX_MEMBERS, shown_last) ? REPLY_OK : REPLY_UNAVAILABLE;
    take_order(replica, replica->self, MAX_MEMBERS, shown_last);
    return REPLY_OK;
}

void order_receive(struct replica *replica, int peer, const struct recover_message *message)
{
    int source = NO_MEMBER;
    if (judge(replica, &source) == REPLY_OK)
        take_order(replica, peer, message->head.flags, message->shown_last);
}

static uint64_t highest_seen(const struct replica *replica)
{
    return max_u64(replica->order.above, view_highest_promise(replica->view));
}

/* The members that have yet to save a ceiling that lets them vote above `seen`. */
static uint16_t low_ceilings(const struct replica *replica, uint64_t seen)
{
    const struct cluster_view *view = replica->view;
    uint16_t low = 0;
    FOR_MEMBERS (member, view->alive & ~view_standing(view, STANDING_FORKED)) {
        if (view->beats[member].ceiling < epoch_above(seen, view->self))
            low |= member_bit(member);
    }
    return low;
}

static void try_campaign(struct replica *replica)
{
    struct recovery_order *order = &replica->order;
    int source = NO_MEMBER;
    uint64_t seen = highest_seen(replica);
    if (replica->now_ns < order->retry_at_ns || judge(replica, &source) != REPLY_OK)
        return;
    int disputant = next_member(replica->disputed & replica->refusals, NO_MEMBER);
    if (order->is_source)
        source = replica->self;
    if (source == replica->self && order->retry_at_ns != 0 && disputant != NO_MEMBER) {
        bool passed =
            !order->is_source && pass_on(replica, disputant, ORDER_NAMES_SOURCE, order->shown_last);
        order->until_ns = passed || order->is_source ? 0 : order->until_ns;
    } else if (source != replica->self) {
        if (order->hops > 0 && pass_on(replica, source, order->hops - 1, order->shown_last))
            order->until_ns = 0;
    } else if (low_ceilings(replica, seen) == 0) {
        order->retry_at_ns = replica->now_ns + replica->timeout_ns;
        replica_recover(replica, seen);
    }
}

/* The operator has agreed to this log as it was shown, and to no shorter one. */
static void meet_damage(struct replica *replica, struct log_point at)
{
    if (at.index >= replica->order.shown_last || MUTATED("order-accepts-any-damage")) {
        damage_give_up(replica, at, true);
        return;
    }
    NOTE(replica, "giving up the recovery: this member's log is damaged after entry %ju",
         (uintmax_t)at.index);
    replica_withdraw(replica, "its log is damaged");
    replica->order.until_ns = 0;
}

/* Members that are alive, and so must take part, but do not. A refusal is an answer. */
static uint16_t holdouts(const struct replica *replica)
{
    int source = NO_MEMBER;
    if (judge(replica, &source) != REPLY_OK)
        return 0;
    uint16_t low = low_ceilings(replica, highest_seen(replica));
    if (low != 0 || replica->order.retry_at_ns == 0 || replica->refusals != 0)
        return low;
    return replica->awaited & ~replica->votes & replica->view->alive;
}

static void give_up(struct replica *replica)
{
    uint16_t late = holdouts(replica);
    if (late != 0)
        NOTE(replica,
             "giving up the recovery: it has waited in vain for %s, where a disk may hang. "
             "Stop batond there, and run `baton recover` again",
             members_text(late).text);
    else
        NOTE(replica, "giving up the recovery: it is not needed, or too few members take part");
    replica->order.until_ns = 0;
}

/* The operator has accepted a loss as things stood, so the order lapses once there is a leader. */
void order_tend(struct replica *replica)
{
    struct recovery_order *order = &replica->order;
    if (order->until_ns == 0)
        return;
    uint64_t leader_epoch = view_leader_epoch(replica->view);
    const struct damage *hopeless = damage_first_hopeless(replica, 0);
    if (hopeless != NULL && !replica_established(replica) && replica->now_ns < order->until_ns) {
        meet_damage(replica, hopeless->at);
    } else if (replica_is_recovering_cluster(replica)) {
        if (replica->role == ROLE_LEADER)
            order->until_ns = replica->now_ns + patience_ns(replica->timeout_ns);
    } else if (replica->is_leaving || replica_established(replica) ||
               (leader_epoch != 0 && epoch_owner(leader_epoch) != replica->self)) {
        order->until_ns = 0;
    } else if (replica->now_ns >= order->until_ns) {
        give_up(replica);
    } else {
        try_campaign(replica);
    }
}
