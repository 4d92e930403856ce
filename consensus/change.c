/* Rule 11: proposing a list of members, and taking in one that is known to be committed. */
#include "common/base/invariant.h"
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

bool replica_append_members(struct replica *replica, struct configuration *configuration)
{
    const struct membership *membership = &replica->log.history.membership;
    const struct configuration *latest = &membership->latest;
    assert(!membership_is_in_doubt(membership) && configuration->version == latest->version);
    assert(__builtin_popcount((configuration->members ^ latest->members) |
                              (configuration->voters ^ latest->voters)) == 1);
    configuration_advance(configuration, log_recovery(&replica->log).era);
    uint8_t bytes[CONFIGURATION_MAX_BYTES];
    size_t length = configuration_encode(configuration, bytes);
    assert(record_size(length) <= replica->log.write_span);
    struct record record = {.kind = RECORD_MEMBERS};
    if (!replica_append(replica, &record, slice_of(bytes, length)))
        return false;
    replica->log.sync_wanted = replica->log.tail.position;
    return true;
}

void replica_learn_members(struct replica *replica, const struct configuration *configuration,
                           uint64_t cluster_id)
{
    struct history *history = &replica->log.history;
    /* A leader knows of its own commits first, so this one is a later leader's. */
    if (replica->role != ROLE_FOLLOWER)
        replica_withdraw(replica, "the list of members has changed");
    /* A restored cluster's members count their runs anew. */
    if (configuration->generation != history->membership.settled.generation)
        memset(replica->claims.runs.peers, 0, sizeof replica->claims.runs.peers);
    membership_reset(&history->membership, configuration);
    history->changes++;
    if (replica->claims.cluster_id == 0)
        replica->claims.cluster_id = cluster_id;
}
