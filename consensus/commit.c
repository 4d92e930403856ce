/* Rules 5 and 6: what a majority holds, has synced, or has confirmed. */
#include "consensus/private/rules.h"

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
    const struct log *log = &replica->log;
    uint64_t own = !on_disk && replica_ring_counts(replica) ? log->tail.position : log->synced;
    uint16_t counted = MUTATED("learner-counted") ? log->history.membership.latest.members
                                                  : replica_voters(replica);
    FOR_MEMBERS (voter, counted) {
        const struct follower *follower = &replica->followers[voter];
        uint64_t position = !on_disk && follower->ring_counts ? follower->match : follower->synced;
        tally_add(&tally, voter == replica->self ? own : position);
    }
    size_t voters = MUTATED("learner-counted") ? (size_t)__builtin_popcount(replica_voters(replica))
                                               : tally.count;
    return voters > 0 ? tally.values[voters / 2] : 0;
}

uint64_t replica_majority_synced(const struct replica *replica)
{
    return majority_position(replica, true);
}

/*
 * Rules 10 and 11: a recovery and a change of members commit only once a majority has synced them,
 * since others act on them in ways that no power loss takes back. Gives the end of the later one.
 */
static uint64_t sync_needed(const struct replica *replica)
{
    const struct membership *membership = &replica->log.history.membership;
    bool changes = membership_is_in_doubt(membership) && !MUTATED("change-commits-unsynced");
    return max_u64(changes ? membership->end : 0, replica->entries_from);
}

static uint64_t limit_to_syncs(const struct replica *replica, uint64_t held, uint64_t needed)
{
    uint64_t synced = replica_majority_synced(replica);
    if (synced >= needed && synced > replica->epoch_start.position)
        return max_u64(held, synced); /* a report can overtake the completion of its write */
    return replica->entries_from > replica->log.commit.position ? 0 : min_u64(held, needed - 1);
}

void commit_count(struct replica *replica)
{
    struct log *log = &replica->log;
    uint64_t held = majority_position(replica, false);
    uint64_t needed = sync_needed(replica);
    if (needed > log->commit.position)
        held = limit_to_syncs(replica, held, needed);
    /* A majority can hold an older epoch's record and still lose it, until one of ours follows. */
    if (held + MUTATED("commit-by-older-epoch") <= replica->epoch_start.position ||
        held <= log->commit.position)
        return;
    log->commit =
        log_walk(log, replica_established(replica) ? log->commit : replica->epoch_start, held);
}

void commit_advance(struct replica *replica)
{
    replica->flush_at_ns = 0;
    commit_count(replica);
}

uint64_t replica_begin_round(struct replica *replica)
{
    replica->flush_at_ns = 0;
    return ++replica->round;
}

bool replica_round_confirmed(const struct replica *replica, uint64_t round)
{
    uint16_t confirmed = member_bit(replica->self);
    FOR_MEMBERS (peer, replica->granted) {
        if (replica->followers[peer].confirmed_round >= round)
            confirmed |= member_bit(peer);
    }
    return replica->role == ROLE_LEADER &&
           (is_majority(confirmed, replica_voters(replica)) || MUTATED("read-without-quorum"));
}
