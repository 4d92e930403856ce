/* A leader's changes to the list of members: those that users ask for, and promotions. */
#include "member/intake.h"

static bool has_live_majority(const struct member *node, uint16_t voters)
{
    uint16_t working = node->replica.granted | member_bit(node->settings.self);
    return is_majority(working & election_standing(&node->election, STANDING_SOUND), voters);
}

/* Commits may wait for it from now on, so it must be fed from the ring and be near the tail. */
static bool has_caught_up(const struct member *node, int peer)
{
    const struct replica *replica = &node->replica;
    const struct follower *follower = &replica->followers[peer];
    uint64_t holds = replica->durable ? follower->synced : follower->match;
    return has_member(replica->granted & election_standing(&node->election, STANDING_SOUND),
                      peer) &&
           follower->feed == NULL &&
           holds + replica->log.ring.size / 4 >= replica->log.commit.position;
}

/* A voter whose disk is full or hung shows that in its beat long before it has fallen behind. */
static bool majority_keeps_up(const struct member *node, uint16_t voters)
{
    uint16_t able = member_bit(node->settings.self);
    FOR_MEMBERS (peer, without_member(voters, node->settings.self)) {
        if (has_caught_up(node, peer) &&
            (node->election.liveness.beats[peer].flags & (BEAT_UNFIT | BEAT_LEAVING)) == 0)
            able |= member_bit(peer);
    }
    return is_majority(able, voters);
}

static bool refuse(struct intake *intake, enum change_refusal why)
{
    return intake_answer_in_turn(intake, REPLY_REFUSED, why);
}

/* Waiting in the queue would hold up all that another member has forwarded behind it. */
static bool put_off(struct intake *intake)
{
    return intake_answer_in_turn(intake, REPLY_RETRY, 0);
}

/* There is nothing to change, but only a leader that is still one can say so. */
static bool confirm(struct intake *intake, enum reply_status status, uint64_t value)
{
    struct pending *run = intake_add_pending(intake, REQUEST_BARRIER);
    run->status = status;
    run->value = value;
    run->until = replica_begin_round(&intake->node->replica);
    return true;
}

static bool propose(struct intake *intake, struct configuration *configuration, int member)
{
    struct replica *replica = &intake->node->replica;
    if (!replica_append_members(replica, configuration))
        return put_off(intake);
    node_note(intake->node, "%s member %d, as asked through member %d",
              has_member(configuration->members, member) ? "adding" : "removing", member,
              intake->session->via);
    struct pending *run = intake_add_pending(intake, intake->request.kind);
    run->value = (uint64_t)member;
    run->until = configuration->version;
    intake->node->stirred = true;
    return true;
}

/* The one after the highest is where a line added to the hosts file would be. */
static int free_index(uint16_t members)
{
    int after_highest = 32 - __builtin_clz(members);
    if (after_highest < MAX_MEMBERS)
        return after_highest;
    return next_member((uint16_t)((member_bit(MAX_MEMBERS) - 1) & ~members), NO_MEMBER);
}

static bool read_seat(const struct intake *intake, struct seat *seat)
{
    size_t length = slice_length(intake->payload);
    uint32_t port = intake->request.count;
    if (length >= sizeof seat->address || port == 0 || port > UINT16_MAX)
        return false;
    *seat = (struct seat){.port = (uint16_t)port};
    slice_copy(seat->address, intake->payload);
    return seat_address_is_valid(seat->address, length);
}

static bool take_addition(struct intake *intake, struct configuration *configuration)
{
    uint64_t wanted = intake->request.argument;
    struct seat seat;
    if (wanted > ANY_INDEX || !read_seat(intake, &seat))
        return intake_answer_in_turn(intake, REPLY_INVALID, 0);
    int member = configuration_find(configuration, &seat);
    if (member != NO_MEMBER && (wanted == ANY_INDEX || (int)wanted == member))
        return confirm(intake, REPLY_OK, (uint64_t)member);
    if (member != NO_MEMBER)
        return refuse(intake, CHANGE_ADDRESS_TAKEN);
    member = wanted == ANY_INDEX ? free_index(configuration->members) : (int)wanted;
    if (member == NO_MEMBER)
        return refuse(intake, CHANGE_FULL);
    if (has_member(configuration->members, member))
        return refuse(intake, CHANGE_INDEX_TAKEN);
    configuration->members |= member_bit(member);
    configuration->seats[member] = seat;
    return propose(intake, configuration, member);
}

static bool make_way(struct intake *intake)
{
    struct member *node = intake->node;
    int successor = election_successor(&node->election, false);
    if (successor == NO_MEMBER)
        return refuse(intake, CHANGE_NO_MAJORITY);
    if (node_now(node) >= node->steering.next_handover_ns)
        steer_begin_handover(node, successor);
    return put_off(intake);
}

static bool take_removal(struct intake *intake, struct configuration *configuration)
{
    struct member *node = intake->node;
    if (intake->request.argument >= MAX_MEMBERS)
        return intake_answer_in_turn(intake, REPLY_INVALID, 0);
    int member = (int)intake->request.argument;
    if (!has_member(configuration->members, member))
        return confirm(intake, REPLY_REFUSED, CHANGE_NOT_LISTED);
    bool was_voter = has_member(configuration->voters, member);
    configuration->members = without_member(configuration->members, member);
    configuration->voters = without_member(configuration->voters, member);
    configuration->seats[member] = (struct seat){0};
    if (configuration->voters == 0)
        return refuse(intake, CHANGE_LAST_VOTER);
    if (was_voter &&
        !is_majority(election_standing(&node->election, STANDING_SOUND), configuration->voters))
        return refuse(intake, CHANGE_NO_MAJORITY);
    if (was_voter && !majority_keeps_up(node, configuration->voters))
        return put_off(intake); /* that may be only for a moment, as after an election */
    return member == node->settings.self ? make_way(intake)
                                         : propose(intake, configuration, member);
}

static bool may_change(struct member *node)
{
    return node->steering.successor == NO_MEMBER && node->steering.stop == STOP_NOT_ASKED &&
           replica_may_change_members(&node->replica);
}

bool changes_take(struct intake *intake)
{
    if (!may_change(intake->node))
        return put_off(intake);
    struct configuration configuration = node_membership(intake->node)->latest;
    return intake->request.kind == REQUEST_ADD_MEMBER ? take_addition(intake, &configuration)
                                                      : take_removal(intake, &configuration);
}

void changes_promote(struct member *node)
{
    const struct configuration *latest = &node_membership(node)->latest;
    FOR_MEMBERS (learner, latest->members & ~latest->voters) {
        uint16_t voters = latest->voters | member_bit(learner);
        if (!has_caught_up(node, learner) || !has_live_majority(node, voters) || !may_change(node))
            continue;
        struct configuration configuration = *latest;
        configuration.voters = voters;
        replica_append_members(&node->replica, &configuration);
        return;
    }
}
