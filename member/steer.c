#include "member/state.h"

/* After a stall or lost campaigns, a member lets others go first this many times as long. */
#define UNFIT_PATIENCES 5

/* A minute, by default. */
#define TIMEOUTS_PER_RUN 1200

/* One can be lost to a rival. More suggest that this member cannot hear the votes. */
#define LOST_CAMPAIGNS_UNFIT 2

uint64_t steer_patience_ns(const struct member *node)
{
    return TIMEOUTS_OF_PATIENCE * node->settings.timeout_ns;
}

bool steer_has_failed_lately(const struct member *node)
{
    const struct replica *replica = &node->replica;
    return node_now(node) < node->steering.unfit_until_ns ||
           (replica->campaigns_lost >= LOST_CAMPAIGNS_UNFIT &&
            node_now(node) < replica->campaign_ends_ns + UNFIT_PATIENCES * steer_patience_ns(node));
}

static void note_liveness(struct member *node)
{
    uint16_t alive = liveness_peers(&node->election.liveness);
    FOR_MEMBERS (peer, alive & ~node->steering.was_alive)
        node_note(node, "member %d is alive", peer);
    FOR_MEMBERS (peer, node->steering.was_alive & ~alive) {
        node_note(node, "member %d is silent: it counts as dead", peer);
        node->meter.counts.peers[peer].suspicions++;
        tunnel_give_up(node, peer);
    }
    node->steering.was_alive = alive;
}

/* A blank member that takes part in a recovery needs to hear nobody else. */
static bool is_in_recovery(const struct member *node)
{
    const struct replica *replica = &node->replica;
    return replica->role != ROLE_FOLLOWER || (replica->grant.writer != NO_MEMBER &&
                                              replica->grant.epoch == node->steering.leader_epoch);
}

/* At a first start, everybody has shown the same list. That is the first version. */
static void take_first_standing(struct member *node)
{
    struct store_state *wanted = &node->disk.wanted;
    enum standing standing = election_first_standing(&node->election);
    if (standing == STANDING_BLANK ||
        !replica_leave_blank(&node->replica, standing, election_highest_promise(&node->election)))
        return;
    if (standing == STANDING_SOUND && node_membership(node)->settled.version == 0) {
        wanted->configuration = node_membership(node)->settled;
        configuration_advance(&wanted->configuration, 0);
    }
}

/* Rule 13: a copy that is taken while the member runs must fall behind in the count as well. */
static void count_run_anew(struct member *node)
{
    struct steering *steering = &node->steering;
    uint64_t synced = node->replica.log.synced;
    if (node_now(node) < steering->run_ends_ns || synced == steering->run_synced)
        return;
    if (steering->run_ends_ns != 0)
        runs_begin_next(&node->replica.claims.runs, node->host.random(node->host.context));
    steering->run_ends_ns = node_now(node) + TIMEOUTS_PER_RUN * node->settings.timeout_ns;
    steering->run_synced = synced;
}

/* Every change here takes effect only once the state job has made it durable. */
static void want_state(struct member *node)
{
    struct replica *replica = &node->replica;
    const struct log *log = &replica->log;
    struct store_state *wanted = &node->disk.wanted;
    wanted->ceiling = disk_ceiling_for(wanted->ceiling, election_highest_rumour(&node->election));
    wanted->has_log |= log->commit.position > 0 && !log->keep.base_owed;
    if (!node->disk.has_reserve && log->synced == log->tail.position)
        wanted->ring_only = false;
    count_run_anew(node);
    if (replica->claims.standing == STANDING_BLANK && !is_in_recovery(node))
        take_first_standing(node);
}

/* Rule 14. A member that is down may come back with an older release, so all must be alive. */
static void raise_level(struct member *node)
{
    const struct liveness *view = &node->election.liveness;
    uint64_t level = node->replica.highest_level;
    FOR_MEMBERS (member, node_membership(node)->latest.members | view->members)
        level = has_member(view->alive, member) ? min_u64(level, view->beats[member].level) : 0;
    if (!node->steering.draining)
        replica_raise_level(&node->replica, level);
}

static void follow_advice(struct member *node)
{
    switch (election_advise(&node->election, node_now(node))) {
    case ADVICE_CAMPAIGN:
        replica_campaign(&node->replica, election_highest_promise(&node->election), false);
        break;
    case ADVICE_STEP_DOWN:
        replica_withdraw(&node->replica,
                         is_majority(node->election.liveness.alive, node->election.liveness.voters)
                             ? "others have moved to a higher epoch"
                             : "a majority is silent");
        break;
    case ADVICE_STAY:
        break;
    }
}

void steer_begin_handover(struct member *node, int successor)
{
    struct steering *steering = &node->steering;
    steering->successor = successor;
    steering->handover_epoch = replica_promise(&node->replica);
    steering->handover_ends_ns = node_now(node) + steer_patience_ns(node);
    node->stirred = true;
    node_note(node, "handing over to member %d", successor);
}

static void end_handover(struct member *node)
{
    node->steering.successor = node->replica.successor = NO_MEMBER;
    node->steering.draining = false;
}

/* Appends go on while the successor is far behind, and wait only for its last few bytes. */
static void advance_handover(struct member *node)
{
    struct steering *steering = &node->steering;
    struct replica *replica = &node->replica;
    int successor = steering->successor;
    if (replica->role != ROLE_LEADER || replica_promise(replica) != steering->handover_epoch) {
        end_handover(node);
    } else if (node_now(node) >= steering->handover_ends_ns ||
               !election_may_succeed(&node->election, successor)) {
        node_note(node, "member %d did not take over: going on as leader", successor);
        steering->next_handover_ns = node_now(node) + node->settings.timeout_ns;
        end_handover(node);
    } else if (replica->successor == NO_MEMBER) {
        uint64_t held = replica->followers[successor].match;
        steering->draining = has_member(replica->granted, successor) &&
                             replica->log.tail.position - held <= replica->log.ring.size / 2;
        if (replica_hand_over(replica, successor))
            steering->handover_ends_ns = node_now(node) + 4 * node->settings.timeout_ns;
    }
}

static bool backlog_is_done(const struct member *node)
{
    const struct replica *replica = &node->replica;
    const struct backlog *backlog = &node->steering.backlog;
    bool blocked = node->steering.ring_was_full && replica->log.tail.position == backlog->tail;
    return !blocked && replica->log.commit.position >= backlog->tail &&
           replica_majority_synced(replica) >= backlog->sync_wanted &&
           replica_round_confirmed(replica, backlog->round);
}

/*
 * A leader is stalled while the work that it had at some moment is undone, unless that waits on a
 * follower that is catching up. Heartbeats are counted, so a pause of the process is no stall.
 */
static void count_stalls(struct member *node)
{
    struct steering *steering = &node->steering;
    struct replica *replica = &node->replica;
    uint64_t epoch = replica->role == ROLE_LEADER ? replica_promise(replica) : 0;
    steering->stalled_ns += node->settings.heartbeat_ns;
    if (epoch == 0 || epoch != steering->backlog.epoch || replica->fed != steering->backlog.fed ||
        backlog_is_done(node)) {
        /* Commits can crawl on by grants alone, so a busy leader must also complete a write. */
        if (epoch != 0 && replica->log.commit.position < replica->log.tail.position)
            replica_begin_round(replica);
        steering->stalled_ns = 0;
        steering->backlog =
            (struct backlog){epoch, replica->log.tail.position, replica->log.sync_wanted,
                             replica->round, replica->fed};
    }
    steering->ring_was_full = false;
    if (node->disk.outstanding > 0)
        node->disk.stuck_ns += node->settings.heartbeat_ns;
}

/*
 * Too many voters may never grant: those that have promised more, and blank ones, which can be
 * waiting to hear from a member that this leader has begun to add.
 */
static bool is_denied_a_majority(const struct member *node)
{
    const struct liveness *view = &node->election.liveness;
    uint16_t willing = view->voters & ~election_standing(&node->election, STANDING_BLANK);
    FOR_MEMBERS (peer, liveness_peers(view)) {
        if (view->beats[peer].promise > replica_promise(&node->replica))
            willing = without_member(willing, peer);
    }
    return !is_majority(willing, view->voters);
}

static void look_for_relief(struct member *node)
{
    struct steering *steering = &node->steering;
    uint64_t patience_ns = steer_patience_ns(node);
    bool leaving = steering->stop == STOP_LEAVING;
    bool stalled = steering->stalled_ns >= patience_ns;
    /* A learner leads if a recovery has taken its log. */
    bool is_learner = !replica_may_lead(&node->replica) && replica_established(&node->replica);
    if (!leaving && !stalled && !is_learner && !node->disk.full &&
        node->disk.stuck_ns < patience_ns)
        return;
    int successor = election_successor(&node->election, !leaving);
    if (stalled && is_denied_a_majority(node))
        replica_withdraw(&node->replica, "too many members are blank, or have promised more");
    if (successor == NO_MEMBER || node->replica.role != ROLE_LEADER)
        return;
    if (stalled) {
        /* A handover needs commits, so all that is left is to make way. */
        steering->unfit_until_ns = node_now(node) + UNFIT_PATIENCES * patience_ns;
        steering->stalled_ns = 0;
        replica_withdraw(&node->replica, "there is work, but it does not get done");
    } else if (steering->successor == NO_MEMBER && node_now(node) >= steering->next_handover_ns) {
        steer_begin_handover(node, successor);
    }
}

static void apply_retention(struct member *node)
{
    const struct log *log = &node->replica.log;
    struct log_point from = node->disk.retain_from;
    if (node->settings.retain_bytes != 0 && !node->steering.draining &&
        from.position > log->first.position && from.position <= log->commit.position &&
        from.index + 1 > max_u64(log->history.proposed_oldest_index, 1)) {
        disk_ask_trim(node, from.index + 1);
        requests_trim(node, NO_MEMBER, from.index + 1);
    }
}

static uint64_t reachable_leader_epoch(const struct member *node)
{
    const struct liveness *view = &node->election.liveness;
    uint64_t epoch = view->beats[view->self].backs;
    int owner = epoch_owner(epoch);
    if (owner == NO_MEMBER)
        return 0;
    bool leads = view->beats[owner].role == ROLE_LEADER && view->beats[owner].promise == epoch;
    return leads ? epoch : 0;
}

/* Whether anybody might still be waiting for this member, or about to send it a request. */
static bool is_needed(const struct member *node)
{
    const struct liveness *view = &node->election.liveness;
    if (node->replica.role == ROLE_LEADER)
        return election_successor(&node->election, false) != NO_MEMBER ||
               sessions_await_answers(node);
    FOR_MEMBERS (peer, liveness_peers(view)) {
        const struct beat *beat = &view->beats[peer];
        if (beat->role == ROLE_CANDIDATE || epoch_owner(beat->backs) == view->self)
            return true;
    }
    return sessions_await_answers(node);
}

static void advance_leaving(struct member *node)
{
    struct steering *steering = &node->steering;
    if (is_needed(node))
        steering->quiet_since_ns = node_now(node);
    if (node_now(node) - steering->quiet_since_ns < node->settings.heartbeat_ns &&
        node_now(node) < steering->leave_by_ns)
        return;
    replica_withdraw(&node->replica, "stopping");
    end_handover(node);
    steering->stop = STOP_SEALING;
    node->disk.sealing = true;
}

/* Rule 7: the clean mark is written last, after revoking and syncing. */
static void advance_sealing(struct member *node)
{
    struct disk *disk = &node->disk;
    if (disk->saved.clean && disk->outstanding == 0) {
        node->life = MEMBER_STOPPED;
    } else if (disk->sealed || node->replica.log.history.cluster_id == 0) {
        disk->wanted.clean = true;
        disk->wanted.promise = replica_promise(&node->replica);
    }
    bool has_tried = disk->copy_job.copy.uses_reserve && disk->outstanding == 0;
    if ((disk->full && has_tried) || disk->stuck_ns >= 10 * steer_patience_ns(node))
        node_fail(node, "cannot stop cleanly",
                  disk->full ? "the disk is full" : "the disk does not answer");
}

void member_stop(struct member *node)
{
    struct steering *steering = &node->steering;
    if (steering->stop != STOP_NOT_ASKED)
        return;
    steering->stop = STOP_LEAVING;
    /* Rule 13: so that any copy that was taken while it ran is behind. */
    runs_begin_next(&node->replica.claims.runs, node->host.random(node->host.context));
    steering->quiet_since_ns = node_now(node);
    steering->leave_by_ns = node_now(node) + steer_patience_ns(node);
    node->stirred = true;
}

static void take_part(struct member *node)
{
    want_state(node);
    follow_advice(node);
    recovery_tend(node);
    if (node->replica.role == ROLE_LEADER)
        look_for_relief(node);
    if (node->steering.successor != NO_MEMBER)
        advance_handover(node);
    if (node->replica.role == ROLE_LEADER) {
        apply_retention(node);
        changes_promote(node);
        raise_level(node);
    }
    members_spread(node);
    replica_tend(&node->replica);
    repair_tend(node);
    node_notice_retraction(node);
    producer_sync_tend(node);
    verify_tend(node);
    disk_schedule_reserve(node);
}

void steer(struct member *node, bool tick)
{
    if (tick)
        count_stalls(node);
    members_tend(node);
    note_liveness(node);
    beats_show(node, tick);
    if (node->steering.stop == STOP_SEALING)
        advance_sealing(node);
    else
        take_part(node);
    if (node->steering.stop == STOP_LEAVING)
        advance_leaving(node);
    members_tend(node);
    beats_show(node, false);
    if (node->life == MEMBER_RUNNING)
        disk_schedule_state(node);

    uint64_t leader_epoch = reachable_leader_epoch(node);
    bool changed = leader_epoch != node->steering.leader_epoch;
    node->steering.leader_epoch = leader_epoch;
    if (tick || changed || node->steering.stop != STOP_NOT_ASKED)
        sessions_show(node, changed);
}
