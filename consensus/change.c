/* Rule 11: proposing a list of members, and taking in one that is known to be committed. */
#include "common/invariant.h"
#include "consensus/rules.h"

bool replica_may_change_members(struct replica *replica)
{
    struct log *log = &replica->log;
    const struct membership *membership = &log->history.membership;
    if (!replica_established(replica) || membership_is_in_doubt(membership) ||
        membership->settled.version == 0)
        return false;
    /*
     * Majorities of lists that are two changes apart need not meet. So what one majority has
     * synced must be synced by the next before the list moves on, or a power loss could take it.
     */
    uint64_t goal = max_u64(membership->end, replica->epoch_start.position);
    log->sync_wanted = max_u64(log->sync_wanted, goal);
    return replica_majority_synced(replica) >= goal;
}

bool replica_append_members(struct replica *replica, struct roster *roster)
{
    const struct membership *membership = &replica->log.history.membership;
    const struct roster *latest = &membership->latest;
    assert(!membership_is_in_doubt(membership) && roster->version == latest->version);
    assert(__builtin_popcount((roster->members ^ latest->members) |
                              (roster->voters ^ latest->voters)) == 1);
    roster_advance(roster, log_recovery(&replica->log).era);
    uint8_t bytes[ROSTER_MAX_BYTES];
    size_t length = roster_encode(roster, bytes);
    assert(record_size(length) <= replica->log.write_span);
    struct record record = {.kind = RECORD_MEMBERS};
    if (!replica_append(replica, &record, slice_of(bytes, length)))
        return false;
    replica->log.sync_wanted = replica->log.tail.position;
    return true;
}

void replica_learn_members(struct replica *replica, const struct roster *roster,
                           uint64_t cluster_id)
{
    struct history *history = &replica->log.history;
    /* A leader knows of its own commits first, so this one is a later leader's. */
    if (replica->role != ROLE_FOLLOWER)
        replica_withdraw(replica, "the list of members has changed");
    /* A restored cluster's members count their runs anew. */
    if (roster->generation != history->membership.settled.generation)
        memset(replica->claims.runs.peers, 0, sizeof replica->claims.runs.peers);
    membership_reset(&history->membership, roster);
    history->changes++;
    if (replica->claims.cluster_id == 0)
        replica->claims.cluster_id = cluster_id;
}
