/* This member's view of the cluster, for `baton status`. */
#include "common/text.h"
#include "daemon/node/state.h"

static enum member_role role_of(const struct node *node, int member)
{
    const struct liveness *view = &node->election.liveness;
    const struct beat *beat = &view->beats[member];
    if (!has_member(view->alive, member))
        return MEMBER_UNREACHABLE;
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

const char *status_why_no_leader(const struct node *node)
{
    const struct liveness *view = &node->election.liveness;
    uint16_t sound = election_standing(&node->election, STANDING_SOUND);
    if (peers_back_an_unreachable_member(view))
        return "other members follow a leader that this one cannot reach: check the link to it";
    if (is_majority(sound, view->voters))
        return "an election is under way";
    if (election_standing(&node->election, STANDING_BLANK) != 0 && view->alive != view->members)
        return "a member with no data must hear from every other member first: start those that "
               "are unreachable";
    if (election_standing(&node->election, STANDING_BLANK) != 0)
        return "a member with no data is meeting the others";
    if (!is_majority(view->alive, view->voters))
        return "this member cannot reach a majority";
    return "too few of the reachable members are sound: the others may have lost acknowledged "
           "entries. Start any that are unreachable, or accept the loss with `baton recover`";
}

static const char *find_trouble(const struct node *node)
{
    const struct liveness *view = &node->election.liveness;
    if (node->members.unlisted)
        return "the cluster does not list this member: add it with `baton member add`";
    if (node->steering.leader_epoch == 0)
        return status_why_no_leader(node);
    if (node->disk.full)
        return "this member's disk is full: free some space, or trim the log";
    if (node->disk.stuck_ns >= steer_patience_ns(node) / 2)
        return "this member's disk does not answer";
    if (node->repair.damaged)
        return "this member's log is damaged, and no peer has sent a good copy yet";
    if (election_standing(&node->election, STANDING_BLANK) != 0 && view->alive != view->members)
        return "a member with no data must hear from every other member first: start or remove "
               "those that are unreachable";
    return "";
}

void status_fill(const struct node *node, struct status_report *report)
{
    const struct liveness *view = &node->election.liveness;
    const struct log *log = &node->replica.log;
    uint64_t epoch = node->steering.leader_epoch;
    *report = (struct status_report){
        .self = view->self,
        .leader = epoch_owner(epoch),
        .epoch = epoch != 0 ? epoch : log_last_epoch(log),
        .oldest = log_oldest_index(log),
        .roster = node->members.shown,
    };
    text_append(report->fabric, sizeof report->fabric, "%s", node->fabric->name);
    text_append(report->fabric_details, sizeof report->fabric_details, "%s", node->fabric->details);
    text_append(report->durability, sizeof report->durability, "%s",
                node->settings.durable ? "disk" : "memory");
    text_append(report->trouble, sizeof report->trouble, "%s", find_trouble(node));

    FOR_MEMBERS (member, report->roster.members) {
        const struct beat *beat = &view->beats[member];
        struct member_report *row = &report->members[report->member_count++];
        row->index = member;
        row->role = (int32_t)role_of(node, member);
        row->writer = row->role == MEMBER_UNREACHABLE ? NO_MEMBER : beat->writer;
        row->commit = member == view->self ? log->commit.index : beat->commit_index;
        row->last = member == view->self ? log->tail.index : beat->last_index;
        report->commit = max_u64(report->commit, row->commit);
    }
}
