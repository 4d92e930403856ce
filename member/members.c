#include "member/state.h"

struct configuration_message {
    struct message_head head;
    uint64_t cluster_id;
    uint8_t configuration[CONFIGURATION_MAX_BYTES];
};
_Static_assert(sizeof(struct configuration_message) <= MAX_MESSAGE_BYTES, "must fit a message");

static void tell(struct member *node, int peer)
{
    const struct configuration *configuration = &node_membership(node)->settled;
    struct configuration_message message;
    message.head = (struct message_head){.kind = MESSAGE_CONFIGURATION};
    message.cluster_id = member_identity(node).cluster_id;
    size_t length = offsetof(struct configuration_message, configuration) +
                    configuration_encode(configuration, message.configuration);
    if (node_send(node, peer, &message, length))
        node->members.told[peer] = configuration->version;
}

void members_spread(struct member *node)
{
    const struct configuration *configuration = &node_membership(node)->settled;
    FOR_MEMBERS (peer, node->linked) {
        const struct beat *beat = &node->election.liveness.beats[peer];
        if (beat->counter != 0 &&
            max_u64(beat->configuration_version, node->members.told[peer]) < configuration->version)
            tell(node, peer);
    }
}

static void leave(struct member *node)
{
    if (node->disk.wanted.removed)
        return;
    node_note(node, "this member has been removed from the cluster: stopping");
    node->disk.wanted.removed = true;
    member_stop(node);
}

static void note_unlisted(struct member *node, const struct configuration *configuration)
{
    int self = node->settings.self;
    const struct seat *own = &node_membership(node)->settled.seats[self];
    if (node->members.unlisted)
        return;
    node->members.unlisted = true;
    if (has_member(configuration->members, self))
        node_note(node,
                  "the cluster's member %d is %s, port %u, but this is %s, port %u: correct the "
                  "hosts file, or remove that member and add this one",
                  self, configuration->seats[self].address, configuration->seats[self].port,
                  own->address, own->port);
    else
        node_note(node, "the cluster has no member %d: waiting for `baton member add`", self);
}

/* It has heard from every member of one list, but no leader has written to it under that list. */
static bool has_only_just_left_blank(const struct member *node)
{
    return node->replica.claims.standing == STANDING_RECOVERING &&
           node->replica.log.history.cluster_id == 0 && node_membership(node)->settled.version != 0;
}

/* Rule 9. The list that it went by may have been long gone, shown by a member that was removed. */
static void hear_newcomers_first(struct member *node, const struct configuration *configuration)
{
    FOR_MEMBERS (member, has_only_just_left_blank(node) ? configuration->members : 0) {
        if (configuration_agrees_on(&node_membership(node)->settled, configuration, member))
            continue;
        node_note(node, "this member has yet to hear from some new members");
        replica_lower_standing(&node->replica, STANDING_BLANK);
        return;
    }
}

/* A member with no past is whoever has its address. Any other knows when it was added. */
static bool keeps_own_seat(const struct member *node, const struct configuration *configuration)
{
    const struct configuration *own = &node_membership(node)->settled;
    int self = node->settings.self;
    if (node->replica.claims.standing != STANDING_BLANK)
        return configuration_agrees_on(own, configuration, self);
    return has_member(configuration->members, self) &&
           seat_has_same_address(&own->seats[self], &configuration->seats[self]);
}

void member_hear_of(struct member *node, struct identity peer,
                    const struct configuration *configuration)
{
    /* First, or a leader would take a list that it has just committed for a later leader's. */
    members_tend(node);
    const struct configuration *own = &node_membership(node)->settled;
    if (node->steering.stop == STOP_SEALING || node->disk.wanted.removed ||
        identity_judge_list(member_identity(node), own, peer, configuration) != LIST_TAKEN)
        return;
    hear_newcomers_first(node, configuration);
    if (keeps_own_seat(node, configuration)) {
        node->members.unlisted = false;
        replica_learn_members(&node->replica, configuration, peer.cluster_id);
        members_tend(node);
    } else if (own->version != 0) {
        leave(node);
    } else {
        note_unlisted(node, configuration);
    }
    node->stirred = true;
}

void members_receive(struct member *node, const void *bytes, size_t length)
{
    size_t skip = offsetof(struct configuration_message, configuration);
    struct configuration_message message;
    struct configuration configuration;
    if (message_take(&message, skip, bytes, length) &&
        configuration_decode(&configuration, (const uint8_t *)bytes + skip, length - skip))
        member_hear_of(node, (struct identity){.cluster_id = message.cluster_id}, &configuration);
}

const struct configuration *member_configuration(const struct member *node)
{
    return &node->members.shown;
}

static void part_from(struct member *node, int peer)
{
    if (has_member(node->linked, peer))
        tell(node, peer);
    node_end_link(node, peer);
    liveness_forget(&node->election.liveness, peer);
}

static void note_changes(struct member *node, const struct configuration *old,
                         const struct configuration *new)
{
    FOR_MEMBERS (member, old->members | new->members) {
        const struct seat *seat = &new->seats[member];
        bool same = configuration_agrees_on(old, new, member);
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

static void show_settled(struct member *node, const struct configuration *settled)
{
    struct configuration *shown = &node->members.shown;
    note_changes(node, shown, settled);
    /* Its peers were judged by the old list, and may belong to another restore than the new. */
    bool has_changed_sides = shown->version != 0 && settled->generation != shown->generation;
    FOR_MEMBERS (peer, without_member(shown->members, node->settings.self)) {
        if (has_changed_sides || !configuration_agrees_on(shown, settled, peer))
            part_from(node, peer);
    }
    if (settled->generation != shown->generation)
        memset(node->members.told, 0, sizeof node->members.told);
    *shown = *settled;
    sessions_show(node, true);
    node->stirred = true;
}

void members_tend(struct member *node)
{
    struct log *log = &node->replica.log;
    struct membership *membership = &log->history.membership;
    const struct configuration *settled = &membership->settled;
    membership_settle(membership, log->commit.position);
    if (memcmp(settled, &node->members.shown, CONFIGURATION_HEAD_BYTES) != 0)
        show_settled(node, settled);
    liveness_set_members(&node->election.liveness, settled->members, membership->latest.voters);
    if (settled->version != 0 && configuration_is_newer(settled, &node->disk.wanted.configuration))
        node->disk.wanted.configuration = *settled;
    if (!has_member(settled->members, node->settings.self))
        leave(node);
}
