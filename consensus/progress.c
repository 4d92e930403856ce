/* What a leader's owner needs in order to find it relief: stalls, and handing over. */
#include "consensus/private/rules.h"

static bool backlog_is_done(const struct replica *replica)
{
    const struct backlog *backlog = &replica->backlog;
    bool blocked = replica->ring_was_full && replica->log.tail.position == backlog->tail;
    return !blocked && replica->log.commit.position >= backlog->tail &&
           replica_majority_synced(replica) >= backlog->sync_wanted &&
           replica_round_confirmed(replica, backlog->round);
}

bool replica_is_stalled(struct replica *replica)
{
    const struct log *log = &replica->log;
    uint64_t epoch = replica_leading_epoch(replica);
    bool stalled = epoch != 0 && epoch == replica->backlog.epoch &&
                   replica->fed == replica->backlog.fed && !backlog_is_done(replica);
    replica->ring_was_full = false;
    if (stalled)
        return true;
    /* Commits can crawl on by grants alone, so a busy leader must also complete a write. */
    if (epoch != 0 && log->commit.position < log->tail.position)
        replica_begin_round(replica);
    replica->backlog =
        (struct backlog){epoch, log->tail.position, log->sync_wanted, replica->round, replica->fed};
    return false;
}

bool replica_follower_is_near(const struct replica *replica, int peer)
{
    const struct log *log = &replica->log;
    return has_member(replica->granted, peer) &&
           log->tail.position - replica->followers[peer].match <= log->ring.size / 2;
}

/* Asks `peer` to campaign, if it holds the whole log and all is committed. */
bool replica_hand_over(struct replica *replica, int peer)
{
    const struct log *log = &replica->log;
    if (!has_member(replica->granted, peer) ||
        replica->followers[peer].match < log->tail.position ||
        log->commit.position < log->tail.position ||
        replica_majority_synced(replica) < log->sync_wanted)
        return false;
    struct message_head message = message_head(MESSAGE_HANDOVER, replica_promise(replica));
    if (!replica_send(replica, peer, &message, sizeof message))
        return false;
    replica->successor = peer;
    return true;
}

void replica_end_handover(struct replica *replica)
{
    replica->successor = NO_MEMBER;
}

uint64_t replica_follower_reach(const struct replica *replica, int peer)
{
    return replica->followers[peer].next.position;
}
