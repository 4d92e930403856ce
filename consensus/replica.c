/* The replica's front door: hands each event to the role that it concerns. */
#include "consensus/rules.h"

void replica_start(struct replica *replica, uint8_t *feed_area)
{
    replica->role = ROLE_FOLLOWER;
    replica->grant.writer = NO_MEMBER;
    replica->backed = NO_MEMBER;
    replica->successor = NO_MEMBER;
    replica->last_fed = NO_MEMBER;
    for (size_t i = 0; i < REPLICA_FEEDS; i++) {
        replica->feeds[i].peer = NO_MEMBER;
        replica->feeds[i].bytes = feed_area + i * replica->log.write_span;
    }
}

uint64_t replica_ring_start(const struct replica *replica)
{
    const struct log *log = &replica->log;
    if (replica->role != ROLE_LEADER)
        return log_stored(log).position;
    uint64_t lap = log->tail.position - min_u64(log->tail.position, log->ring.size);
    return max_u64(replica->ring_start, lap);
}

bool replica_raise_promise(struct replica *replica, uint64_t epoch)
{
    if (epoch > replica->ceiling)
        return false;
    if (epoch > replica_promise(replica)) {
        replica->log.keep.promise = epoch;
        log_save_keep(&replica->log);
    }
    return true;
}

void replica_withdraw(struct replica *replica, const char *why)
{
    if (replica->role == ROLE_LEADER)
        lead_end(replica);
    if (replica->role != ROLE_FOLLOWER)
        NOTE(replica, "no longer %s in epoch %ju: %s",
             replica->role == ROLE_LEADER ? "leading" : "campaigning",
             (uintmax_t)replica_promise(replica), why);
    replica->campaigns_lost += replica->role == ROLE_CANDIDATE;
    replica->role = ROLE_FOLLOWER;
    follow_revoke(replica);
}

void replica_peer_lost(struct replica *replica, int peer)
{
    replica->sighted_by = without_member(replica->sighted_by, peer);
    replica->disputed = without_member(replica->disputed, peer);
    if (replica->role == ROLE_LEADER)
        lead_drop_follower(replica, peer);
    if (replica->grant.writer == peer)
        follow_revoke(replica);
}

void replica_tend(struct replica *replica)
{
    standing_tend(replica);
    if (replica->role == ROLE_LEADER)
        lead_tend(replica);
    else if (replica->role == ROLE_FOLLOWER)
        follow_report(replica);
    else if (replica->now_ns >= replica->campaign_ends_ns)
        replica_withdraw(replica, "too few votes came in time");
}

void replica_receive(struct replica *replica, int peer, const void *bytes, size_t length)
{
    union {
        struct message_head head;
        struct vote_request vote_request;
        struct grant_request grant_request;
        struct grant_reply grant_reply;
        struct report report;
        struct nudge nudge;
        struct sighting_message sighting;
    } in;
    if (!has_member(replica_peers(replica), peer) ||
        !message_take(&in, sizeof in.head, bytes, length))
        return;
    if (in.head.kind == MESSAGE_SIGHTING && message_take(&in, sizeof in.sighting, bytes, length))
        standing_on_sighting(replica, peer, in.sighting.run);
    if (!has_member(replica->sighted_by, peer) || replica->standing == STANDING_FORKED)
        return;

    switch (in.head.kind) {
    case MESSAGE_VOTE_REQUEST:
        if (message_take(&in, sizeof in.vote_request, bytes, length))
            vote_on_request(replica, peer, &in.vote_request);
        break;
    case MESSAGE_VOTE_REPLY:
        vote_on_reply(replica, peer, &in.head);
        break;
    case MESSAGE_GRANT_REQUEST:
        if (message_take(&in, sizeof in.grant_request, bytes, length))
            follow_on_grant_request(replica, peer, &in.grant_request);
        break;
    case MESSAGE_GRANT_REPLY:
        if (message_take(&in, sizeof in.grant_reply, bytes, length))
            lead_on_grant_reply(replica, peer, &in.grant_reply);
        break;
    case MESSAGE_REPORT:
        if (message_take(&in, sizeof in.report, bytes, length))
            lead_on_report(replica, peer, &in.report);
        break;
    case MESSAGE_NUDGE:
        if (message_take(&in, sizeof in.nudge, bytes, length))
            follow_on_nudge(replica, peer, &in.nudge);
        break;
    case MESSAGE_HANDOVER:
        vote_on_handover(replica, peer, &in.head);
        break;
    default:
        break;
    }
}
