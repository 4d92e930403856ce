/* Rules 1 to 3: campaigning, voting, and counting the votes. */
#include "common/invariant.h"
#include "consensus/rules.h"

static bool has_room_to_lead(const struct log *log)
{
    return log->tail.position + record_size(0) <= log_window_end(log) && !log_copy_is_void(log);
}

static void count_votes(struct replica *replica)
{
    uint16_t voters = replica_voters(replica);
    if (is_majority(replica->votes, voters))
        lead_begin(replica);
    else if (!is_majority(voters & ~replica->refusals, voters))
        replica_withdraw(replica, "a majority refused");
}

void replica_campaign(struct replica *replica, uint64_t seen, bool for_handover)
{
    struct log *log = &replica->log;
    uint64_t epoch = epoch_above(max_u64(seen, replica_promise(replica)), replica->self);
    if (replica->standing != STANDING_SOUND || epoch > replica->ceiling || !has_room_to_lead(log) ||
        !replica_may_lead(replica))
        return;
    replica_withdraw(replica, "a member has promised a higher epoch");
    if (!has_room_to_lead(log) || !replica_may_lead(replica) ||
        !replica_raise_promise(replica, epoch))
        return;

    replica->role = ROLE_CANDIDATE;
    replica->votes = member_bit(replica->self);
    replica->refusals = 0;
    replica->campaign_ends_ns = replica->now_ns + replica->timeout_ns;
    NOTE(replica, "campaigning in epoch %ju%s", (uintmax_t)epoch,
         for_handover ? ", as the leader asked" : "");

    struct vote_request request = {
        .head = replica_head(replica, MESSAGE_VOTE_REQUEST, epoch),
        .cluster_id = log->history.cluster_id,
        .last_epoch = log_last_epoch(log),
        .tail = log->tail.position,
    };
    request.head.flags = for_handover ? VOTE_FOR_HANDOVER : 0;
    FOR_MEMBERS (peer, replica_peers(replica) & replica_voters(replica)) {
        if (!replica_send(replica, peer, &request, sizeof request))
            replica->refusals |= member_bit(peer);
    }
    count_votes(replica);
}

bool replica_seize(struct replica *replica, uint64_t epoch)
{
    assert(replica->role == ROLE_FOLLOWER && epoch_owner(epoch) == replica->self);
    if (epoch <= replica_promise(replica) || !has_room_to_lead(&replica->log) ||
        !replica_raise_promise(replica, epoch))
        return false;
    replica->votes = member_bit(replica->self);
    lead_begin(replica);
    return true;
}

static bool is_ahead_of(const struct log *log, const struct vote_request *request)
{
    return log_is_ahead(log_last_epoch(log), log->tail.position, request->last_epoch,
                        request->tail);
}

/* Whether a live leader keeps this member's loyalty. This is for calm, not for safety. */
static bool stands_by_another(const struct replica *replica, int peer,
                              const struct vote_request *request)
{
    if (replica->role == ROLE_LEADER)
        return replica->successor != peer;
    return replica->backed != NO_MEMBER && replica->backed != peer &&
           (request->head.flags & VOTE_FOR_HANDOVER) == 0;
}

/* Rule 2. Gives the reason for refusing, or NULL once the vote has been promised. */
static const char *decide_vote(struct replica *replica, int peer,
                               const struct vote_request *request)
{
    uint64_t epoch = request->head.epoch;
    if (replica->standing != STANDING_SOUND)
        return "this member is not sound";
    if (epoch <= replica_promise(replica) || epoch_owner(epoch) != peer)
        return "a higher epoch is promised";
    if (epoch > replica->ceiling)
        return "the epoch is above this member's ceiling";
    if (replica->bound_cluster_id != 0 && request->cluster_id != replica->bound_cluster_id)
        return "its log lacks this cluster's commits";
    if (stands_by_another(replica, peer, request))
        return "the leader is alive";

    /* The first look spares a working grant when the answer is plain without revoking it. */
    if (!is_ahead_of(&replica->log, request))
        replica_withdraw(replica, "another member is campaigning");
    if (is_ahead_of(&replica->log, request))
        return "its log is behind";
    replica_raise_promise(replica, epoch);
    return NULL;
}

void vote_on_request(struct replica *replica, int peer, const struct vote_request *request)
{
    uintmax_t epoch = request->head.epoch;
    const char *refusal = decide_vote(replica, peer, request);
    struct message_head reply = replica_head(replica, MESSAGE_VOTE_REPLY, epoch);
    reply.flags = refusal == NULL ? VOTE_GIVEN : 0;
    replica_send(replica, peer, &reply, sizeof reply);
    if (refusal != NULL)
        NOTE(replica, "refused member %d a vote in epoch %ju: %s", peer, epoch, refusal);
    else
        NOTE(replica, "voted for member %d in epoch %ju", peer, epoch);
}

void vote_on_reply(struct replica *replica, int peer, const struct message_head *reply)
{
    if (replica->role != ROLE_CANDIDATE || reply->epoch != replica_promise(replica))
        return;
    if ((reply->flags & VOTE_GIVEN) != 0)
        replica->votes |= member_bit(peer);
    else
        replica->refusals |= member_bit(peer);
    count_votes(replica);
}

bool replica_hand_over(struct replica *replica, int peer)
{
    const struct log *log = &replica->log;
    if (!has_member(replica->granted, peer) || replica->followers[peer].held < log->tail.position ||
        log->commit.position < log->tail.position ||
        replica_majority_synced(replica) < log->sync_wanted)
        return false;
    struct message_head message = replica_head(replica, MESSAGE_HANDOVER, replica_promise(replica));
    if (!replica_send(replica, peer, &message, sizeof message))
        return false;
    replica->successor = peer;
    return true;
}

void vote_on_handover(struct replica *replica, int peer, const struct message_head *message)
{
    if (replica->grant.writer == peer && replica->grant.epoch == message->epoch)
        replica_campaign(replica, message->epoch, true);
}
