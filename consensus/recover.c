/*
 * Rule 10 on the leader of a recovery. Its epoch starts with a notice, which adds nothing to a
 * log's rank, so a recovery that is cut short leaves everything as it was. Once a majority has
 * synced the notice, a second record confirms it. Entries wait until a majority has synced that
 * too.
 */
#include "consensus/private/rules.h"

#define ERA_BITS 48 /* so that any program can hold one as a number */

void recover_begin_epoch(struct replica *replica, struct recovery_notice *notice)
{
    uint64_t random = replica->io.random(replica->io.context);
    *notice = (struct recovery_notice){max_u64(random >> (64 - ERA_BITS), 1),
                                       replica->log.history.membership.latest.version};
}

static void confirm(struct replica *replica)
{
    struct log *log = &replica->log;
    struct record record = {.kind = RECORD_RECOVERED};
    if ((replica_majority_synced(replica) < log->tail.position &&
         !MUTATED("recovery-confirmed-unsynced")) ||
        !replica_append(replica, &record, slice_of(NULL, 0)))
        return;
    log->sync_wanted = log->tail.position;
    NOTE(replica,
         "the recovery has committed: this member's log, up to entry %ju, is the cluster's",
         (uintmax_t)log->tail.index);
}

/*
 * After a restore the hosts file gives the first list. Its generation outranks the lists among the
 * restored records. Followers have passed over all lists so far, and must have this one to go on.
 */
static void found_members(struct replica *replica, const struct recovery *recovery)
{
    struct history *history = &replica->log.history;
    struct configuration configuration = history->membership.settled;
    configuration.generation = recovery->position > 0 ? recovery->epoch : 0;
    configuration_advance(&configuration, recovery->era);
    membership_reset(&history->membership, &configuration);
    history->changes++;
    FOR_MEMBERS (peer, replica_peers(replica))
        role_drop_follower(replica, peer);
}

void recover_tend(struct replica *replica)
{
    const struct log *log = &replica->log;
    if (replica->recovery_epoch != replica_promise(replica))
        return;
    struct recovery recovery = history_span_before(&log->history, log->tail.position).recovery;
    if (log->tail.position < recovery_end(&recovery))
        confirm(replica);
    else if (replica_established(replica) && log->history.membership.settled.version == 0)
        found_members(replica, &recovery);
}
