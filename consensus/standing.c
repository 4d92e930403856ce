/* Rules 8, 9, 12 and 13: what a member may claim of itself, and how that rises and falls. */
#include "consensus/rules.h"

static void put_in_force(struct replica *replica, enum standing saved)
{
    enum standing claimed = replica->claims.standing;
    replica->standing = claimed == STANDING_FORKED || claimed < saved ? claimed : saved;
}

void replica_saving(struct replica *replica)
{
    if (replica->claims.standing > replica->saved_standing)
        replica->saved_standing = replica->claims.standing;
}

void replica_saved(struct replica *replica, const struct claims *claims)
{
    replica->saved_standing = claims->standing;
    put_in_force(replica, claims->standing);
    replica->saved_run = runs_current(&claims->runs);
    struct keep *keep = &replica->log.keep;
    if (keep->last_run.count == replica->saved_run.count && keep->cluster_id == claims->cluster_id)
        return;
    keep->last_run = replica->saved_run;
    keep->cluster_id = claims->cluster_id;
    log_save_keep(&replica->log);
}

void replica_lower_standing(struct replica *replica, enum standing standing)
{
    struct claims *claims = &replica->claims;
    if (claims->standing == STANDING_FORKED ||
        (claims->standing <= standing && !replica->has_recovery_goal))
        return;
    replica->has_recovery_goal = false;
    claims->standing = claims->standing < standing ? claims->standing : standing;
    put_in_force(replica, replica->standing);
    replica_withdraw(replica, "it may have lost what it acknowledged");
}

bool replica_leave_blank(struct replica *replica, enum standing standing, uint64_t promise)
{
    if (promise > replica->ceiling)
        return false;
    replica_withdraw(replica, "it has heard from everybody");
    replica_raise_promise(replica, promise);
    replica->has_recovery_goal = false;
    replica->claims.standing = standing;
    return true;
}

/* Nothing that a sound member has acknowledged may go before its disk says that it is not sound. */
bool standing_admits_loss(struct replica *replica)
{
    replica_lower_standing(replica, STANDING_RECOVERING);
    const struct log *log = &replica->log;
    return replica->saved_standing < STANDING_SOUND && !log->copying && log->keep.aside.label == 0;
}

bool replica_give_up_from(struct replica *replica, struct log_point at, bool even_committed)
{
    struct log *log = &replica->log;
    if (!standing_admits_loss(replica))
        return false;
    replica_withdraw(replica, "its log is damaged");
    if (at.position < log->commit.position && !even_committed)
        return false;
    log_set_aside(log, at.position, replica_promise(replica));
    log_retract(log, at);
    return true;
}

void standing_fork(struct replica *replica, int leader, uint64_t common_index)
{
    replica_withdraw(replica, "its log has forked");
    replica->has_recovery_goal = false;
    replica->standing = replica->claims.standing = STANDING_FORKED;
    NOTE(replica,
         "this member's log has forked: member %d leads with one that does not have what was "
         "committed here, after entry %ju. It stops serving, and keeps its data. Save that with "
         "`baton backup --stale --node %d`; then stop it, move its data folder away and start it",
         leader, (uintmax_t)common_index, replica->self);
}

/* Messages die with the process, so the one that named this position was sent after any loss. */
void standing_set_goal(struct replica *replica, uint64_t position)
{
    if (replica->claims.standing == STANDING_SOUND && !replica->claims.in_doubt)
        return;
    replica->has_recovery_goal = true;
    replica->recovery_goal = position;
}

static void become_sound(struct replica *replica)
{
    /* A recovery has excused it from hearing everybody, so their sightings must not matter. */
    if (replica->claims.standing == STANDING_BLANK)
        runs_pass(&replica->claims.runs, replica->recovery_epoch,
                  replica->io.random(replica->io.context));
    replica->has_recovery_goal = false;
    replica->claims.standing = STANDING_SOUND;
    replica->claims.in_doubt = false;
}

/* A first leader that never committed has left it, under an id that the cluster did not take. */
static void drop_stillborn_log(struct replica *replica)
{
    struct log *log = &replica->log;
    uint64_t cluster_id = replica->claims.cluster_id;
    if (cluster_id == 0 || cluster_id == log->history.cluster_id || log->tail.position == 0)
        return;
    replica_withdraw(replica, "the cluster has another id");
    if (log->commit.position == 0)
        log_cut(log, log->first);
}

void standing_tend(struct replica *replica)
{
    struct log *log = &replica->log;
    replica->claims.cluster_id = replica_identity(replica).cluster_id;
    drop_stillborn_log(replica);
    if (!replica->has_recovery_goal || log->tail.position < replica->recovery_goal)
        return;
    log->sync_wanted = max_u64(log->sync_wanted, replica->recovery_goal);
    if (log->synced >= replica->recovery_goal && replica->saved_configuration != 0)
        become_sound(replica);
}

struct identity replica_identity(const struct replica *replica)
{
    const struct log *log = &replica->log;
    bool is_bound = log->tail.position > 0 && replica->claims.cluster_id == log->history.cluster_id;
    return (struct identity){
        .cluster_id =
            log->commit.position > 0 ? log->history.cluster_id : replica->claims.cluster_id,
        .has_commits = log->commit.position > 0 || is_bound,
        .levels = {(uint32_t)history_level(&log->history, log->commit.position),
                   replica->highest_level},
    };
}

void replica_show_sighting(struct replica *replica, int peer)
{
    struct sighting_message message = {
        message_head(MESSAGE_SIGHTING, 0),
        runs_of_peer(&replica->claims.runs, &replica->log.history.membership.settled, peer)};
    replica_send(replica, peer, &message, sizeof message);
}

void standing_on_sighting(struct replica *replica, int peer, struct sighting run)
{
    struct claims *claims = &replica->claims;
    replica->sighted_by |= member_bit(peer);
    if (runs_recall(&claims->runs, run))
        return;
    if (claims->standing == STANDING_SOUND || claims->standing == STANDING_RECOVERING) {
        NOTE(replica,
             "member %d has seen a later run of this member than its data folder knows of, so the "
             "folder has been put back to an earlier copy: it is blank, and its log a head start",
             peer);
        replica_lower_standing(replica, STANDING_BLANK);
    }
    runs_pass(&claims->runs, run.count, replica->io.random(replica->io.context));
}

uint16_t replica_sightings_taken(const struct replica *replica)
{
    return replica->saved_run.count == replica->claims.runs.count ? replica->sighted_by : 0;
}
