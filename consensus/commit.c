/* Rules 5 and 6: what a majority holds, has synced, or has confirmed. */
#include "consensus/rules.h"

/* A majority of `values`, one for each voter, are at least the result. */
struct tally {
    uint64_t values[MAX_MEMBERS]; /* highest first */
    size_t count;
};

static void tally_add(struct tally *tally, uint64_t value)
{
    size_t i = tally->count++;
    for (; i > 0 && tally->values[i - 1] < value; i--)
        tally->values[i] = tally->values[i - 1];
    tally->values[i] = value;
}

static uint64_t majority_position(const struct replica *replica, bool on_disk)
{
    struct tally tally;
    tally.count = 0;
    uint64_t own = on_disk ? replica->log.synced : replica->log.tail.position;
    FOR_MEMBERS (voter, replica_voters(replica)) {
        const struct follower *follower = &replica->followers[voter];
        uint64_t position = on_disk ? follower->synced : follower->held;
        tally_add(&tally, voter == replica->self ? own : position);
    }
    return tally.count > 0 ? tally.values[tally.count / 2] : 0;
}

uint64_t replica_majority_synced(const struct replica *replica)
{
    return majority_position(replica, true);
}

/*
 * The one that goes stops for good once this commits. If a power loss then took the record from the
 * one that stays, it would have no majority of its old list, not even for a recovery.
 */
static bool is_shrinking_to_one(const struct replica *replica)
{
    uint16_t voters = replica_voters(replica);
    return (voters & (voters - 1)) == 0 && voters != replica->log.history.membership.settled.voters;
}

void commit_advance(struct replica *replica)
{
    struct log *log = &replica->log;
    uint64_t held = majority_position(replica, replica->durable || is_shrinking_to_one(replica));
    /* A majority can hold an older epoch's record and still lose it, until one of ours follows. */
    if (held <= replica->epoch_start.position || held <= log->commit.position)
        return;
    log->commit =
        log_walk(log, replica_established(replica) ? log->commit : replica->epoch_start, held);
}

uint64_t replica_begin_round(struct replica *replica)
{
    return ++replica->round;
}

bool replica_round_confirmed(const struct replica *replica, uint64_t round)
{
    uint16_t confirmed = member_bit(replica->self);
    FOR_MEMBERS (peer, replica->granted) {
        if (replica->followers[peer].confirmed_round >= round)
            confirmed |= member_bit(peer);
    }
    return replica->role == ROLE_LEADER && is_majority(confirmed, replica_voters(replica));
}
