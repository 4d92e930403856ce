/* This member's view of the cluster, for `baton status`. */
#include "common/base/text.h"
#include "member/state.h"

static enum member_role role_of(const struct member *node, int member)
{
    const struct liveness *view = &node->election.liveness;
    const struct beat *beat = &view->beats[member];
    if (!has_member(view->alive, member))
        return MEMBER_UNREACHABLE;
    if (beat->standing == STANDING_FORKED)
        return MEMBER_FORKED;
    if (beat->standing == STANDING_BLANK)
        return MEMBER_BLANK;
    if (beat->role == ROLE_FOLLOWER && !has_member(node->members.shown.voters, member))
        return MEMBER_LEARNER;
    if (beat->standing == STANDING_RECOVERING)
        return MEMBER_RECOVERING;
    if (beat->role == ROLE_FOLLOWER)
        return MEMBER_FOLLOWER;
    return beat->role == ROLE_LEADER ? MEMBER_LEADER : MEMBER_CANDIDATE;
}

static bool peers_back_an_unreachable_member(const struct liveness *view)
{
    FOR_MEMBERS (peer, liveness_peers(view)) {
        int backed = epoch_owner(view->beats[peer].backs);
        if (backed != NO_MEMBER && !has_member(view->alive, backed))
            return true;
    }
    return false;
}

/* A refused peer is called again every second, so a refusal that is older has been mended. */
#define REFUSAL_NS (3 * SECOND)

#define FORK_REMEDY                                                                              \
    "Save its entries with `baton backup --stale --node N`; then stop it, move its data folder " \
    "away, and start it again"

void member_hear_refusal(struct member *node, int peer, bool is_fork, const char *why)
{
    node->refusal.peer = peer;
    node->refusal.until_ns = node_now(node) + REFUSAL_NS;
    if (is_fork)
        node->refusal.fork_until_ns = node->refusal.until_ns;
    error_set(&node->refusal.why, "%s", why);
}

struct teller {
    const struct member *node;
    char *text;
    size_t capacity;
};

/* Each of the functions that use this gives true if it has had something to tell. */
#define TELL(teller, ...) (text_append((teller)->text, (teller)->capacity, __VA_ARGS__), true)

static bool tell_refusal(const struct teller *teller)
{
    const struct member *node = teller->node;
    const struct refusal_note *refusal = &node->refusal;
    return node_now(node) < refusal->until_ns && !has_member(node->linked, refusal->peer) &&
           TELL(teller, "member %d and this one refuse each other: %s", refusal->peer,
                refusal->why.text);
}

static bool tell_own_fork(const struct teller *teller)
{
    const struct replica *replica = &teller->node->replica;
    if (replica->standing == STANDING_FORKED)
        return TELL(teller,
                    "this member's log has forked: the cluster went on without entries that "
                    "were committed here, so it serves nothing. " FORK_REMEDY);
    return replica->disputed != 0 &&
           TELL(teller,
                "the logs of this member and of %s have forked, so neither is served. Start every "
                "member, or choose the one to give up. " FORK_REMEDY,
                members_text(replica->disputed).text);
}

/* The members whose logs contradict each other, if the rest cannot elect a leader without them. */
static uint16_t find_deadlock(const struct member *node)
{
    const struct liveness *view = &node->election.liveness;
    uint16_t disputing = 0;
    FOR_MEMBERS (peer, liveness_peers(view))
        disputing |= (view->beats[peer].flags & BEAT_DISPUTES) != 0 ? member_bit(peer) : 0;
    uint16_t rest = election_standing(&node->election, STANDING_SOUND) & ~disputing;
    return is_majority(rest, view->voters) ? 0 : disputing;
}

/* The other side refuses to link, and this one is too small to elect a leader. */
static bool is_shut_out(const struct member *node)
{
    const struct liveness *view = &node->election.liveness;
    return node_now(node) < node->refusal.fork_until_ns && !is_majority(view->alive, view->voters);
}

bool status_is_halted_by_fork(const struct member *node)
{
    return node->steering.leader_epoch == 0 &&
           (!replica_may_serve(&node->replica) || find_deadlock(node) != 0 || is_shut_out(node));
}

static bool tell_peer_fork(const struct teller *teller)
{
    uint16_t forked = teller->node->replica.forked;
    return forked != 0 &&
           TELL(teller,
                "the log of %s has forked from the cluster's, and is not served. " FORK_REMEDY,
                members_text(forked).text);
}

/* Rule 9. `who` are the members that are asked about. */
static bool tell_awaited(const struct teller *teller, uint16_t who)
{
    const struct member *node = teller->node;
    const struct liveness *view = &node->election.liveness;
    FOR_MEMBERS (blank, who & election_standing(&node->election, STANDING_BLANK)) {
        uint16_t awaited = view->members & ~view->beats[blank].heard;
        int first = next_member(awaited, NO_MEMBER);
        if (first == NO_MEMBER)
            continue;
        const struct seat *seat = &node->members.shown.seats[first];
        return TELL(teller,
                    "member %d has no data to vouch for, and must hear from every other member "
                    "first: it waits for %s (%s%s, port %u). Start what is unreachable%s",
                    blank, members_text(awaited).text,
                    awaited != member_bit(first) ? "the first at " : "", seat->address, seat->port,
                    node->steering.leader_epoch != 0 ? ", or use `baton member remove`" : "");
    }
    return false;
}

static bool tell_why_no_leader(const struct teller *teller)
{
    const struct election *election = &teller->node->election;
    const struct liveness *view = &election->liveness;
    uint16_t disputing = find_deadlock(teller->node);
    if (disputing != 0)
        return TELL(teller,
                    "the logs of %s have forked, so none is served. Start every member, or choose "
                    "the one to give up. " FORK_REMEDY,
                    members_text(disputing).text);
    if (peers_back_an_unreachable_member(view))
        return TELL(teller, "other members follow a leader that this one cannot reach: check the "
                            "link to it");
    uint16_t sound = election_standing(election, STANDING_SOUND);
    uint16_t in_doubt = election_in_doubt(election);
    if (is_quorum(sound, in_doubt, view->voters))
        return TELL(teller, "an election is under way");
    if (is_majority(sound, view->voters))
        return TELL(teller,
                    "the last write of %s is damaged, and may have been acknowledged. Start any "
                    "members that are unreachable, or accept the loss with `baton recover`",
                    members_text(in_doubt).text);
    if (tell_refusal(teller) || tell_peer_fork(teller) || tell_awaited(teller, view->members))
        return true;
    if (election_standing(election, STANDING_BLANK) != 0)
        return TELL(teller, "a member with no data is meeting the others");
    if (!is_majority(view->alive, view->voters))
        return TELL(teller, "this member cannot reach a majority");
    return TELL(teller,
                "too few of the reachable members are sound: the others may have lost acknowledged "
                "entries. Start any that are unreachable, or accept the loss with `baton recover`");
}

static bool tell_own_trouble(const struct teller *teller)
{
    const struct member *node = teller->node;
    if (node->members.unlisted)
        return TELL(teller,
                    "the cluster does not list this member: add it with `baton member add`");
    if (tell_own_fork(teller))
        return true;
    if (node->steering.leader_epoch == 0 && repair_is_hopeless(node))
        return TELL(teller,
                    "this member's log is damaged after entry %ju, and no reachable member has a "
                    "good copy. Start the others, or give up the rest with `baton recover`",
                    (uintmax_t)node->repair.at.index);
    if (node->steering.leader_epoch == 0)
        return tell_why_no_leader(teller);
    if (node->disk.full)
        return TELL(teller, "this member's disk is full: free some space, or trim the log");
    if (node->disk.stuck_ns >= steer_patience_ns(node) / 2)
        return TELL(teller, "this member's disk does not answer");
    if (node->repair.damaged)
        return TELL(teller, "this member's log is damaged, and no peer has sent a good copy yet");
    return tell_awaited(teller, member_bit(node->settings.self));
}

bool status_is_troubled(const struct member *node)
{
    char text[1] = "";
    return tell_own_trouble(&(struct teller){node, text, sizeof text});
}

void status_tell_trouble(const struct member *node, char *text, size_t capacity)
{
    struct teller teller = {node, text, capacity};
    if (tell_own_trouble(&teller) || tell_peer_fork(&teller) || tell_refusal(&teller) ||
        tell_awaited(&teller, node->members.shown.members))
        return;
    if (!node->settings.durable && !node->disk.has_reserve)
        text_append(
            text, capacity,
            "this member's disk has no room to save its ring at a stop, so it is as slow as "
            "under durability = disk: free some space, or trim the log");
}

void status_fill(const struct member *node, struct status_report *report)
{
    const struct liveness *view = &node->election.liveness;
    const struct log *log = &node->replica.log;
    uint64_t epoch = node->steering.leader_epoch;
    uint64_t era = view->beats[epoch != 0 ? epoch_owner(epoch) : view->self].era;
    *report = (struct status_report){
        .self = view->self,
        .leader = epoch_owner(epoch),
        .epoch = epoch != 0 ? epoch : log_last_epoch(log),
        .oldest = log_oldest_index(log),
        .level = (uint32_t)history_level(&log->history, log->commit.position),
        .configuration = node->members.shown,
    };
    text_append(report->fabric, sizeof report->fabric, "%s", node->fabric->name);
    text_append(report->fabric_details, sizeof report->fabric_details, "%s", node->fabric->details);
    text_append(report->durability, sizeof report->durability, "%s",
                node->settings.durable ? "disk" : "memory");
    status_tell_trouble(node, report->trouble, sizeof report->trouble);

    FOR_MEMBERS (member, report->configuration.members) {
        const struct beat *beat = &view->beats[member];
        struct member_report *row = &report->members[report->member_count++];
        row->index = member;
        row->role = (int32_t)role_of(node, member);
        row->writer = row->role == MEMBER_UNREACHABLE ? NO_MEMBER : beat->writer;
        row->commit = member == view->self ? log->commit.index : beat->commit_index;
        row->last =
            member == view->self && !node->repair.damaged ? log->tail.index : beat->last_index;
        if (member == view->self || (row->role != MEMBER_FORKED && beat->era == era))
            report->commit = max_u64(report->commit, row->commit);
    }
}
