/* The replica's front door: hands each event to the role that it concerns. */
#include "consensus/private/rules.h"

void replica_start(struct replica *replica, uint8_t *feed_area)
{
    replica->role = ROLE_FOLLOWER;
    replica->grant.writer = NO_MEMBER;
    replica->successor = NO_MEMBER;
    replica->last_fed = NO_MEMBER;
    for (size_t i = 0; i < REPLICA_FEEDS; i++) {
        replica->feeds[i].peer = NO_MEMBER;
        replica->feeds[i].bytes = feed_area + i * replica->log.write_span;
    }
}

void replica_set_time(struct replica *replica, uint64_t now_ns)
{
    replica->now_ns = now_ns;
}

void replica_on_beat(struct replica *replica, int peer, const struct beat *beat, bool was_read)
{
    if (has_member(beat->sighted_by, replica->self))
        runs_see_peer(&replica->claims.runs, log_configuration(&replica->log), peer,
                      (struct sighting){beat->run_count, beat->run_id, 0});
    if (!was_read)
        return;
    blank_count_read(replica, peer);
    /* The link may have had no room for the sighting. */
    if (!has_member(replica->view->beats[peer].sighted_by, replica->self))
        replica_peer_linked(replica, peer);
}

void replica_peer_lost(struct replica *replica, int peer)
{
    replica->sighted_by = without_member(replica->sighted_by, peer);
    replica->disputed = without_member(replica->disputed, peer);
    if (replica->role == ROLE_LEADER)
        role_drop_follower(replica, peer);
    if (replica->grant.writer == peer)
        role_revoke(replica);
}

void replica_tend(struct replica *replica)
{
    state_tend(replica);
    blank_tend(replica);
    order_tend(replica);
    standing_tend(replica);
    if (replica->role == ROLE_LEADER)
        lead_tend(replica);
    else if (replica->role == ROLE_FOLLOWER)
        follow_report(replica);
    else if (replica->now_ns >= replica->campaign_ends_ns)
        replica_withdraw(replica, "too few votes came in time");
    damage_tend(replica);
    tables_tend(replica);
}

/* Whether nothing but entries waits for a disk: no standing, no list of members, no recovery. */
static bool is_steady(const struct replica *replica)
{
    const struct membership *membership = &replica->log.history.membership;
    return replica->standing == STANDING_SOUND && !replica->has_recovery_goal &&
           replica->saved.has_log && (replica->durable || replica->can_save_ring) &&
           membership->settled.version != 0 && !membership_is_in_doubt(membership) &&
           membership->latest.members == membership->latest.voters &&
           (replica->role != ROLE_LEADER ||
            replica->log.commit.position >= replica->entries_from) &&
           replica->order.until_ns == 0 && !damage_in_turn(replica)->found &&
           !replica->tables.fetching;
}

bool replica_advance(struct replica *replica)
{
    if (replica->role == ROLE_LEADER && replica->has_settled_in) {
        commit_advance(replica);
    } else if (replica->grant.writer != NO_MEMBER) {
        replica_follow(replica);
        follow_report(replica);
    } else {
        return false;
    }
    return is_steady(replica);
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
        struct recover_message recover;
        struct drop_message drop;
    } in;
    if (!message_take(&in, sizeof in.head, bytes, length) ||
        !has_member(replica_peers(replica), peer))
        return;
    if (in.head.kind == MESSAGE_RECOVER && message_take(&in, sizeof in.recover, bytes, length))
        order_receive(replica, peer, &in.recover);
    if (in.head.kind == MESSAGE_PRODUCERS_REQUEST || in.head.kind == MESSAGE_PRODUCERS_REPLY)
        tables_receive(replica, peer, bytes, length);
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
        in.grant_request.hold = NO_HOLD;
        if (message_take(&in,
                         length == FIRST_GRANT_REQUEST_BYTES ? length : sizeof in.grant_request,
                         bytes, length))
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
    case MESSAGE_DROP:
        if (message_take(&in, sizeof in.drop, bytes, length))
            trim_note_drop(replica, in.drop.machine_id);
        break;
    case MESSAGE_HANDOVER:
        vote_on_handover(replica, peer, &in.head);
        break;
    default:
        break;
    }
}
