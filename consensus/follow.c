/* Rule 4 and the follower's side of rule 5: granting the ring, watching it, and reporting. */
#include "consensus/rules.h"

/* Under a grant our log is a prefix of the leader's, so its commit holds up to our tail. */
static bool believe_slot(struct replica *replica, const struct commit_slot *slot)
{
    struct log *log = &replica->log;
    if (slot->epoch != replica->grant.epoch || slot->checksum != commit_slot_checksum(slot))
        return false;
    struct log_point commit = slot->commit.position < log->tail.position ? slot->commit : log->tail;
    if (commit.position <= log->commit.position)
        return false;
    log->commit = commit;
    return true;
}

bool replica_follow(struct replica *replica)
{
    if (replica->grant.writer == NO_MEMBER)
        return false;
    struct commit_slot slot = *replica->slot;
    bool grew = log_scan(&replica->log);
    return believe_slot(replica, &slot) || grew;
}

/* Only after the revoke is the tail that the scan finds the true one. */
void follow_revoke(struct replica *replica)
{
    if (replica->grant.writer == NO_MEMBER)
        return;
    replica->io.revoke(replica->io.context);
    NOTE(replica, "revoked member %d's permission to write the ring", replica->grant.writer);
    replica_follow(replica);
    replica->grant = (struct open_grant){.writer = NO_MEMBER};
}

/* The point at which `epoch` ends in the leader's log, if the window has it. */
static const struct span *span_after(const struct grant_request *request, uint64_t epoch)
{
    for (size_t i = 0; i < request->span_count; i++) {
        if (request->spans[i].epoch == epoch)
            return i + 1 < request->span_count ? &request->spans[i + 1] : &request->next;
    }
    return NULL;
}

enum match {
    MATCH_FOUND,
    MATCH_NONE,
    MATCH_OUT_OF_WINDOW
};

/*
 * Finds how much of our log the leader has too. An epoch is led once, so two logs that share one
 * agree up to where the shorter of them leaves it. With MATCH_OUT_OF_WINDOW, everything after
 * `*common` is known to differ, and the rest is still open.
 */
static enum match find_common(const struct log *log, const struct grant_request *request,
                              struct log_point *common)
{
    *common = log->tail;
    for (size_t i = log->history.count; i > 0; i--) {
        const struct span *own = &log->history.spans[i - 1];
        if (request->next.epoch != 0 && own->epoch >= request->next.epoch)
            return MATCH_OUT_OF_WINDOW;
        if (own->epoch < request->spans[0].epoch)
            return request->has_earlier ? MATCH_OUT_OF_WINDOW : MATCH_NONE;

        const struct span *after = span_after(request, own->epoch);
        if (after == NULL) {
            *common = own->start;
            continue;
        }
        /* The leader's own epoch has no end, so a late or repeated request never cuts it. */
        if (after->epoch != 0 && after->start.position < common->position)
            *common = after->start;
        return MATCH_FOUND;
    }
    return MATCH_NONE;
}

/* Makes our log a prefix of the leader's, from which it can go on. */
static enum grant_verdict match_leader(struct replica *replica, int peer,
                                       const struct grant_request *request)
{
    struct log *log = &replica->log;
    const struct log_base *base = &request->base;
    struct log_point common = {0};
    enum match match = log->history.cluster_id == base->cluster_id
                           ? find_common(log, request, &common)
                           : MATCH_NONE;
    bool rebase =
        match == MATCH_NONE || (match == MATCH_FOUND && common.position < base->first.position);

    if ((rebase ? base->first : common).position < log->commit.position) {
        NOTE(replica, "member %d leads with a log that lacks committed entries: not following it",
             peer);
        return GRANT_REFUSED;
    }
    /* Rule 11: the records that are skipped may have changed the list of members. */
    if (rebase && base->first.position > 0 && replica->saved_roster < request->roster_version)
        return GRANT_REFUSED;
    if (rebase) {
        if (base->first.position > 0)
            NOTE(replica, "the leader has trimmed what this member lacks: going on from entry %ju",
                 (uintmax_t)base->first.index + 1);
        log_rebase(log, base);
        return GRANT_GIVEN;
    }
    if (common.position < log->tail.position)
        NOTE(replica, "dropping %ju uncommitted entries that the leader does not have",
             (uintmax_t)(log->tail.index - common.index));
    log_cut(log, common);
    return match == MATCH_FOUND ? GRANT_GIVEN : GRANT_NEEDS_SPANS;
}

static bool may_grant(const struct replica *replica, int peer, const struct grant_request *request)
{
    uint64_t epoch = request->head.epoch;
    uint64_t bound = replica->bound_cluster_id;
    /* Only a sound member's list is sure to be as new as its log. */
    bool knows_members =
        replica->standing == STANDING_SOUND || replica->saved_roster >= request->roster_version;
    return replica->standing != STANDING_BLANK && knows_members && epoch_owner(epoch) == peer &&
           epoch >= replica_promise(replica) && epoch <= replica->ceiling &&
           (bound == 0 || bound == request->base.cluster_id) && request->span_count > 0 &&
           request->span_count <= GRANT_SPANS;
}

static enum grant_verdict decide_grant(struct replica *replica, int peer,
                                       const struct grant_request *request, struct ticket *answer)
{
    if (!may_grant(replica, peer, request))
        return GRANT_REFUSED;
    replica_withdraw(replica, "another member leads");
    replica_raise_promise(replica, request->head.epoch);
    replica->has_recovery_goal = false;
    replica->campaigns_lost = 0;
    enum grant_verdict verdict = match_leader(replica, peer, request);
    if (verdict != GRANT_GIVEN)
        return verdict;

    struct log *log = &replica->log;
    if (log_copy_is_void(log))
        return GRANT_REFUSED; /* the leader asks again in a heartbeat */
    log_wipe_beyond_tail(log);
    if (!replica->io.grant(replica->io.context, peer, &request->ticket, answer))
        return GRANT_REFUSED;
    replica->grant = (struct open_grant){peer, request->head.epoch, request->id,
                                         log_stored(log).position, log->synced};
    /* Rule 8. Messages die with the process, so this request was sent after any loss. */
    if (replica->standing == STANDING_RECOVERING) {
        replica->has_recovery_goal = true;
        replica->recovery_goal = log->sync_wanted = request->tail;
    }
    return GRANT_GIVEN;
}

void follow_on_grant_request(struct replica *replica, int peer, const struct grant_request *request)
{
    const struct log *log = &replica->log;
    struct grant_reply reply = {
        .head = replica_head(replica, MESSAGE_GRANT_REPLY, request->head.epoch), .id = request->id};
    reply.verdict = decide_grant(replica, peer, request, &reply.ticket);
    reply.last_epoch = log_last_epoch(log);
    reply.tail = log->tail;
    reply.stored = log_stored(log).position;
    reply.synced = log->synced;
    reply.ring_bytes = log->ring.size;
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
    replica->log.sync_wanted = max_u64(replica->log.sync_wanted, nudge->sync_to);
}

void follow_report(struct replica *replica)
{
    struct open_grant *grant = &replica->grant;
    struct report report = {
        .head = replica_head(replica, MESSAGE_REPORT, grant->epoch),
        .id = grant->id,
        .stored = log_stored(&replica->log).position,
        .synced = replica->log.synced,
    };
    if (grant->writer == NO_MEMBER ||
        (report.stored == grant->reported_stored && report.synced == grant->reported_synced))
        return;
    if (replica_send(replica, grant->writer, &report, sizeof report)) {
        grant->reported_stored = report.stored;
        grant->reported_synced = report.synced;
    }
}
