#include "daemon/node/state.h"

struct roster_message {
    struct message_head head;
    uint64_t cluster_id;
    uint8_t roster[ROSTER_MAX_BYTES];
};
_Static_assert(sizeof(struct roster_message) <= MAX_MESSAGE_BYTES, "must fit a message");

static void tell(struct node *node, int peer)
{
    const struct roster *roster = &node_membership(node)->settled;
    struct roster_message message;
    message.head = (struct message_head){.kind = MESSAGE_ROSTER};
    message.cluster_id = node_identity(node).cluster_id;
    size_t length = offsetof(struct roster_message, roster) + roster_encode(roster, message.roster);
    if (node_send(node, peer, &message, length))
        node->members.told[peer] = roster->version;
}

void members_spread(struct node *node)
{
    const struct roster *roster = &node_membership(node)->settled;
    FOR_MEMBERS (peer, node->linked) {
        const struct beat *beat = &node->election.liveness.beats[peer];
        if (beat->counter != 0 &&
            max_u64(beat->roster_version, node->members.told[peer]) < roster->version)
            tell(node, peer);
    }
}

static void leave(struct node *node)
{
    if (node->disk.wanted.removed)
        return;
    node_note(node, "this member has been removed from the cluster: stopping");
    node->disk.wanted.removed = true;
    node_stop(node);
}

static void note_unlisted(struct node *node, const struct roster *roster)
{
    int self = node->settings.self;
    const struct seat *own = &node_membership(node)->settled.seats[self];
    if (node->members.unlisted)
        return;
    node->members.unlisted = true;
    if (has_member(roster->members, self))
        node_note(node,
                  "the cluster's member %d is %s, port %u, but this is %s, port %u: correct the "
                  "hosts file, or remove that member and add this one",
                  self, roster->seats[self].address, roster->seats[self].port, own->address,
                  own->port);
    else
        node_note(node, "the cluster has no member %d: waiting for `baton member add`", self);
}

/* It has heard from every member of one list, but no leader has written to it under that list. */
static bool has_only_just_left_blank(const struct node *node)
{
    return node->replica.claims.standing == STANDING_RECOVERING &&
           node->replica.log.history.cluster_id == 0 && node_membership(node)->settled.version != 0;
}

/* Rule 9. The list that it went by may have been long gone, shown by a member that was removed. */
static void hear_newcomers_first(struct node *node, const struct roster *roster)
{
    FOR_MEMBERS (member, has_only_just_left_blank(node) ? roster->members : 0) {
        if (roster_agrees_on(&node_membership(node)->settled, roster, member))
            continue;
        node_note(node, "this member has yet to hear from some new members");
        replica_lower_standing(&node->replica, STANDING_BLANK);
        return;
    }
}

/* A member with no past is whoever has its address. Any other knows when it was added. */
static bool keeps_own_seat(const struct node *node, const struct roster *roster)
{
    const struct roster *own = &node_membership(node)->settled;
    int self = node->settings.self;
    if (node->replica.claims.standing != STANDING_BLANK)
        return roster_agrees_on(own, roster, self);
    return has_member(roster->members, self) &&
           seat_has_same_address(&own->seats[self], &roster->seats[self]);
}

void node_hear_of(struct node *node, struct identity peer, const struct roster *roster)
{
    /* First, or a leader would take a list that it has just committed for a later leader's. */
    members_tend(node);
    const struct roster *own = &node_membership(node)->settled;
    if (node->steering.stop == STOP_SEALING || node->disk.wanted.removed ||
        identity_judge_list(node_identity(node), own, peer, roster) != LIST_TAKEN)
        return;
    hear_newcomers_first(node, roster);
    if (keeps_own_seat(node, roster)) {
        node->members.unlisted = false;
        replica_learn_members(&node->replica, roster, peer.cluster_id);
        members_tend(node);
    } else if (own->version != 0) {
        leave(node);
    } else {
        note_unlisted(node, roster);
    }
    node->stirred = true;
}

void members_receive(struct node *node, const void *bytes, size_t length)
{
    size_t skip = offsetof(struct roster_message, roster);
    struct roster_message message;
    struct roster roster;
    if (message_take(&message, skip, bytes, length) &&
        roster_decode(&roster, (const uint8_t *)bytes + skip, length - skip))
        node_hear_of(node, (struct identity){.cluster_id = message.cluster_id}, &roster);
}

const struct roster *node_roster(const struct node *node)
{
    return &node->members.shown;
}

static void part_from(struct node *node, int peer)
{
    if (has_member(node->linked, peer))
        tell(node, peer);
    node_end_link(node, peer);
    liveness_forget(&node->election.liveness, peer);
}

static void note_changes(struct node *node, const struct roster *old, const struct roster *new)
{
    FOR_MEMBERS (member, old->members | new->members) {
        const struct seat *seat = &new->seats[member];
        bool same = roster_agrees_on(old, new, member);
        bool votes = has_member(new->voters, member);
        if (!same && has_member(old->members, member))
            node_note(node, "member %d (%s, port %u) is not in the log's list of members", member,
                      old->seats[member].address, old->seats[member].port);
        if (!same && has_member(new->members, member))
            node_note(node, "member %d (%s, port %u) is in the log's list, as a %s", member,
                      seat->address, seat->port, votes ? "voter" : "learner");
        if (same && votes && !has_member(old->voters, member))
            node_note(node, "member %d has caught up, and is now a voter", member);
    }
}

static void show_settled(struct node *node, const struct roster *settled)
{
    struct roster *shown = &node->members.shown;
    note_changes(node, shown, settled);
    /* Its peers were judged by the old list, and may belong to another restore than the new. */
    bool has_changed_sides = shown->version != 0 && settled->generation != shown->generation;
    FOR_MEMBERS (peer, without_member(shown->members, node->settings.self)) {
        if (has_changed_sides || !roster_agrees_on(shown, settled, peer))
            part_from(node, peer);
    }
    if (settled->generation != shown->generation)
        memset(node->members.told, 0, sizeof node->members.told);
    *shown = *settled;
    sessions_show(node, true);
    node->stirred = true;
}

void members_tend(struct node *node)
{
    struct log *log = &node->replica.log;
    struct membership *membership = &log->history.membership;
    const struct roster *settled = &membership->settled;
    membership_settle(membership, log->commit.position);
    if (memcmp(settled, &node->members.shown, ROSTER_HEAD_BYTES) != 0)
        show_settled(node, settled);
    liveness_set_members(&node->election.liveness, settled->members, membership->latest.voters);
    if (settled->version != 0 && roster_is_newer(settled, &node->disk.wanted.roster))
        node->disk.wanted.roster = *settled;
    if (!has_member(settled->members, node->settings.self))
        leave(node);
}
