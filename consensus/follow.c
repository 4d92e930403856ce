/* Rule 4 and the follower's side of rule 5: granting the ring, and reporting. */
#include "consensus/private/rules.h"

/* Rule 12. Only a leader that has committed is the cluster's word against this member's. */
static bool accepts(struct replica *replica, int peer, const struct grant_request *request,
                    const struct comparison *found)
{
    bool established = (request->head.flags & GRANT_ESTABLISHED) != 0;
    if (found->accord == ACCORD_NONE && established && MUTATED("fork-is-served"))
        return false;
    if (found->accord == ACCORD_NONE && established)
        standing_fork(replica, peer, found->common.index);
    else if (found->accord == ACCORD_NONE || (found->accord == ACCORD_RIVAL && !established))
        replica->disputed |= member_bit(peer);
    else
        return true;
    return false;
}

/* Rule 10. What a recovery has left out may have been acknowledged, so it is kept on disk. */
static bool set_aside(struct replica *replica, const struct grant_request *request,
                      const struct comparison *found)
{
    struct log *log = &replica->log;
    log->sync_wanted = log->tail.position;
    if ((MUTATED("set-aside-while-sound") ? log->copying : !standing_admits_loss(replica)) ||
        log_stored(log).position < log->tail.position)
        return false;
    NOTE(replica,
         "the cluster has been recovered without the end of this member's log, which reaches to "
         "entry %ju: setting that aside in the files named old-%ju-*, which may be deleted",
         (uintmax_t)log->tail.index, (uintmax_t)request->head.epoch);
    log_set_aside(log, found->differs_from, request->head.epoch);
    return true;
}

/* Rule 15: it has trimmed, or skipped ahead, behind a snapshot that a recovery has lost. */
static bool starts_beyond_hold(const struct log *log, const struct grant_request *request)
{
    bool is_recovering = (request->head.flags & GRANT_FOR_RECOVERY) != 0 &&
                         !MUTATED("first-recovery-leaves-stranded");
    return (is_recovering || request->outline.recovery.era != 0) &&
           !hold_allows(request->hold, log->first) && !MUTATED("follower-stays-stranded");
}

/* Then this copy of the log goes only once a majority of the others has synced one. */
static bool recovery_can_spare_it(const struct grant_request *request)
{
    return (request->head.flags & (GRANT_FOR_RECOVERY | GRANT_NEEDS_ALL)) == GRANT_FOR_RECOVERY &&
           !MUTATED("recovery-spares-nobody");
}

/* Makes our log a prefix of the leader's, from which it can go on. */
static enum grant_verdict match_leader(struct replica *replica, int peer,
                                       const struct grant_request *request)
{
    struct log *log = &replica->log;
    const struct log_base *base = &request->outline.base;
    struct comparison found = outline_compare(&request->outline, log);
    if (!accepts(replica, peer, request, &found))
        return GRANT_REFUSED;
    /* Rule 11: the records that are skipped may have changed the list of members. */
    if (found.match == MATCH_NONE && base->first.position > 0 &&
        replica->saved.configuration.version < request->configuration_version &&
        !MUTATED("checkpoint-without-list"))
        return GRANT_REFUSED;
    uint64_t dropped_from =
        found.match == MATCH_OUT_OF_WINDOW ? found.common.position : found.differs_from;
    if (found.match == MATCH_NONE && outline_hides_a_cut(&request->outline, log))
        dropped_from = log->first.position;
    bool retracts = found.accord != ACCORD_WHOLE && dropped_from < log_rank(log).tail;
    if (found.match != MATCH_NONE && starts_beyond_hold(log, request)) {
        if (recovery_can_spare_it(request))
            return GRANT_WOULD_RESTART;
        found.match = MATCH_NONE;
        dropped_from = log->first.position;
        retracts = true;
    }
    found.differs_from = dropped_from;
    if (retracts && MUTATED("whole-log-set-aside"))
        found = (struct comparison){.match = MATCH_NONE};
    if (retracts && !set_aside(replica, request, &found))
        return GRANT_REFUSED; /* the leader asks again in a heartbeat */
    /* Rule 8: this member may be sound only by a recovery that the leader's log is without. */
    struct recovery own = log_recovery(log);
    if (!retracts && dropped_from < recovery_end(&own) &&
        !MUTATED("undone-recovery-leaves-sound") && !standing_admits_loss(replica))
        return GRANT_REFUSED;

    if (found.match == MATCH_NONE) {
        if (base->first.position > 0)
            NOTE(replica, "the leader has trimmed what this member lacks: going on from entry %ju",
                 (uintmax_t)base->first.index + 1);
        log_rebase(log, base, request->level);
        if ((request->head.flags & GRANT_NO_MACHINES) != 0)
            history_note_no_machines(&log->history, base->first);
        return GRANT_GIVEN;
    }
    if (retracts)
        log_retract(log, found.common);
    if (found.common.position < log->tail.position)
        NOTE(replica, "dropping %ju uncommitted entries that the leader does not have",
             (uintmax_t)(log->tail.index - found.common.index));
    log_cut(log, found.common);
    return found.match == MATCH_FOUND ? GRANT_GIVEN : GRANT_NEEDS_SPANS;
}

static bool may_grant(const struct replica *replica, int peer, const struct grant_request *request)
{
    uint64_t epoch = request->head.epoch;
    uint64_t cluster_id = replica_identity(replica).cluster_id;
    /* Only a sound member's list is sure to be as new as its log. */
    bool knows_members = replica->standing == STANDING_SOUND ||
                         replica->saved.configuration.version >= request->configuration_version;
    /* Rule 10: an operator's order stands in for the promises that it may have forgotten. */
    bool knows_promises = replica->standing != STANDING_BLANK || epoch == replica->recovery_epoch;
    return knows_promises && knows_members && epoch_owner(epoch) == peer &&
           epoch >= replica_promise(replica) && epoch <= replica->saved.ceiling &&
           (cluster_id == 0 || cluster_id == request->outline.base.cluster_id) &&
           request->proposed_level <= replica->highest_level && request->outline.span_count > 0 &&
           request->outline.span_count <= OUTLINE_SPANS;
}

/* Rule 10: until a recovery has committed, it takes nothing from a log that is better than its. */
static bool outranks_recovery(const struct replica *replica, const struct grant_request *request)
{
    const struct log *log = &replica->log;
    bool has_voted = replica->recovery_epoch == request->head.epoch;
    return (request->head.flags & GRANT_FOR_RECOVERY) != 0 && !has_voted &&
           log_last_epoch(log) != request->head.epoch &&
           outline_is_outranked(&request->outline, request->inherited, log);
}

static enum grant_verdict decide_grant(struct replica *replica, int peer,
                                       const struct grant_request *request, struct ticket *answer)
{
    if (!may_grant(replica, peer, request))
        return GRANT_REFUSED;
    replica_withdraw(replica, "another member leads");
    if (outranks_recovery(replica, request) && !MUTATED("uncommitted-recovery-cuts"))
        return GRANT_AHEAD;
    replica_raise_promise(replica, request->head.epoch);
    replica->has_recovery_goal = false;
    replica->campaigns_lost = 0;
    enum grant_verdict verdict = match_leader(replica, peer, request);
    if (verdict != GRANT_GIVEN)
        return verdict;

    struct log *log = &replica->log;
    if (log_copy_is_void(log))
        return GRANT_REFUSED; /* the leader asks again in a heartbeat */
    log_wipe_beyond_tail(log, request->tail);
    if (!replica->io.grant(replica->io.context, peer, &request->ticket, answer))
        return GRANT_REFUSED;
    replica->grant = (struct open_grant){.writer = peer,
                                         .epoch = request->head.epoch,
                                         .id = request->id,
                                         .tail = request->tail,
                                         .reported_stored = log_stored(log).position,
                                         .reported_synced = log->synced,
                                         .reported_ring_counts = replica_ring_counts(replica)};
    replica->disputed = 0;
    standing_set_goal(replica, request->tail);
    return GRANT_GIVEN;
}

void follow_on_grant_request(struct replica *replica, int peer, const struct grant_request *request)
{
    const struct log *log = &replica->log;
    struct grant_reply reply = {.head = message_head(MESSAGE_GRANT_REPLY, request->head.epoch),
                                .id = request->id};
    reply.verdict = decide_grant(replica, peer, request, &reply.ticket);
    reply.last_epoch = log_last_epoch(log);
    reply.tail = log->tail;
    reply.stored = log_stored(log).position;
    reply.synced = log->synced;
    reply.ring_bytes = log->ring.size;
    reply.ring_counts = replica_ring_counts(replica);
    replica_send(replica, peer, &reply, sizeof reply);
    if (reply.verdict == GRANT_GIVEN)
        NOTE(replica,
             "following member %d in epoch %ju from entry %ju; it alone may write the ring", peer,
             (uintmax_t)request->head.epoch, (uintmax_t)log->tail.index + 1);
}

void follow_on_nudge(struct replica *replica, int peer, const struct nudge *nudge)
{
    if (replica->grant.writer != peer || replica->grant.epoch != nudge->head.epoch)
        return;
    replica_follow(replica);
    role_believe_commit(replica, nudge->commit);
    replica->log.sync_wanted = max_u64(replica->log.sync_wanted, nudge->sync_to);
}

void follow_report(struct replica *replica)
{
    struct open_grant *grant = &replica->grant;
    struct report report = {
        .head = message_head(MESSAGE_REPORT, grant->epoch),
        .id = grant->id,
        .stored = log_stored(&replica->log).position,
        .synced = replica->log.synced,
        .ring_counts = replica_ring_counts(replica),
        .awaited = grant->awaited > replica->log.commit.position ? grant->awaited : 0,
    };
    if (grant->writer == NO_MEMBER ||
        (report.stored == grant->reported_stored && report.synced == grant->reported_synced &&
         report.ring_counts == grant->reported_ring_counts &&
         report.awaited <= grant->reported_awaited))
        return;
    if (replica_send(replica, grant->writer, &report, sizeof report)) {
        grant->reported_stored = report.stored;
        grant->reported_synced = report.synced;
        grant->reported_ring_counts = report.ring_counts;
        grant->reported_awaited = report.awaited;
    }
}

void replica_await_commit(struct replica *replica)
{
    replica->grant.awaited = replica->log.commit.position + 1;
    follow_report(replica);
}
