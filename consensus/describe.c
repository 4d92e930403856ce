/* What the replica shows of itself: to its peers in a beat, and to its owner. */
#include "consensus/private/rules.h"

const struct log *replica_log(const struct replica *replica)
{
    return &replica->log;
}

struct replica_status replica_status(const struct replica *replica)
{
    const struct damage *hopeless = damage_first_hopeless(replica, 0);
    return (struct replica_status){
        .standing = replica->standing,
        .leader = replica->grant.writer,
        .granted = replica->granted,
        .ahead = replica->ahead,
        .disputed = replica->disputed,
        .ceiling = replica->saved.ceiling,
        .campaigns_lost = replica->campaigns_lost,
        .campaign_ends_ns = replica->campaign_ends_ns,
        .may_lead = replica_may_lead(replica),
        .has_reserve = replica->has_reserve,
        .is_unlisted = replica->is_unlisted,
        .is_removed = replica->claims.removed,
        .is_damaged = damage_in_turn(replica)->found,
        .is_beyond_repair = hopeless != NULL,
        .damaged_at = damage_in_turn(replica)->at,
    };
}

static uint8_t flags_of(const struct replica *replica)
{
    return (uint8_t)((has_member(replica_voters(replica), replica->self) ? 0 : BEAT_UNFIT) |
                     (replica->is_leaving ? BEAT_LEAVING : 0) |
                     (replica_may_lead(replica) ? 0 : BEAT_LEARNER) |
                     (replica_in_doubt(replica) ? BEAT_IN_DOUBT : 0) |
                     (replica->disputed != 0 ? BEAT_DISPUTES : 0) |
                     (log_is_partial(&replica->log) ? BEAT_PARTIAL : 0));
}

void replica_describe(const struct replica *replica, struct beat *beat)
{
    const struct log *log = &replica->log;
    struct log_rank rank = log_rank(log);
    const struct damage *hopeless = damage_first_hopeless(replica, 0);
    struct sighting run = runs_current(&replica->saved.runs);
    beat->level = (uint8_t)replica->highest_level;
    beat->era = history_era_at(&log->history, log->commit.position);
    beat->promise = replica_promise(replica);
    beat->ceiling = replica->saved.ceiling;
    beat->seen_promise = max_u64(view_highest_promise(replica->view), replica->order.above);
    beat->last_epoch = rank.last_epoch;
    beat->tail = rank.tail;
    beat->commit_index = log->commit.index;
    /* It is what a recovery is announced to keep. */
    beat->last_index = hopeless != NULL ? hopeless->at.index : log->tail.index;
    beat->oldest_index = trim_oldest_wanted(replica);
    beat->configuration_version = log_configuration(log)->version;
    beat->listed = log->history.membership.latest.members;
    beat->voters = replica_voters(replica);
    beat->standing = (uint8_t)replica->standing;
    beat->role = (uint8_t)replica->role;
    beat->flags = flags_of(replica);
    beat->writer = (int16_t)replica_writer(replica);
    beat->heard = replica->view->heard & (replica->once_sighted_by | member_bit(replica->self));
    beat->run_count = run.count;
    beat->run_id = run.id;
    /* Rule 13: peers may note that run only once their sightings are accounted for on disk. */
    beat->sighted_by = run.count == replica->claims.runs.count ? replica->sighted_by : 0;
}
