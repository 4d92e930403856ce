/* Rules 3 and 4 on the leader: starting an epoch, and getting and keeping each follower's grant. */
#include "common/base/invariant.h"
#include "consensus/private/rules.h"

/* A write that takes this many timeouts is given up, so that it pins no buffer for long. */
#define WRITE_PATIENCE 4

/* For so many timeouts, a recovery counts on a live member that has yet to give its grant. */
#define GRANT_PATIENCE 8

/* Rule 15. A follower cannot help a recovery with a log that lacks what machines need. */
static bool needs_the_spared(const struct replica *replica)
{
    const struct cluster_view *view = replica->view;
    uint16_t others = view->alive & ~view_standing(view, STANDING_FORKED) & ~replica->spared;
    if (replica->now_ns - replica->led_from_ns > GRANT_PATIENCE * replica->timeout_ns &&
        !MUTATED("recovery-counts-on-refusers"))
        others &= replica->granted | member_bit(replica->self);
    return replica->spared != 0 && !is_majority(others, replica_voters(replica)) &&
           !MUTATED("recovery-waits-for-the-spared");
}

static void fill_request(const struct replica *replica, uint64_t around_epoch,
                         struct grant_request *request)
{
    const struct log *log = &replica->log;
    request->head = message_head(MESSAGE_GRANT_REQUEST, replica_promise(replica));
    request->tail = max_u64(log->tail.position, replica->entries_from);
    request->inherited = replica->inherited;
    request->configuration_version = log->history.membership.settled.version;
    request->level = history_level(&log->history, log->commit.position);
    request->proposed_level = log->history.proposed_level;
    struct log_hold hold = trim_remaining_hold(replica, log_latest_registry(log));
    request->hold = (struct log_hold){max_u64(hold.index, log->first.index),
                                      max_u64(hold.position, log->first.position)};
    outline_make(&request->outline, log, around_epoch);
    if (replica_established(replica)) {
        request->head.flags = GRANT_ESTABLISHED;
    } else if (replica_is_recovering_cluster(replica)) {
        request->head.flags =
            GRANT_FOR_RECOVERY | (needs_the_spared(replica) ? GRANT_NEEDS_ALL : 0);
        request->outline.recovery =
            history_span_before(&log->history, replica->epoch_start.position).recovery;
    }
    if (request->level >= MACHINES_LEVEL && log->history.registries.count > 0 &&
        log_latest_registry(log)->count == 0 && log_committed_registry(log)->count == 0)
        request->head.flags |= GRANT_NO_MACHINES;
}

static void ask_for_grant(struct replica *replica, int peer)
{
    struct follower *follower = &replica->followers[peer];
    struct grant_request request = {.id = ++replica->grant_ids};
    fill_request(replica, follower->window_epoch, &request);
    bool asked = replica->io.ask(replica->io.context, peer, &request.ticket) &&
                 replica_send(replica, peer, &request, sizeof request);
    follower->state = asked ? FOLLOWER_ASKED : FOLLOWER_UNGRANTED;
    follower->grant_id = request.id;
    follower->ask_at_ns =
        replica->now_ns + (asked ? WRITE_PATIENCE * replica->timeout_ns : replica->heartbeat_ns);
}

void replica_write_failed(struct replica *replica, int peer)
{
    if (has_member(replica->granted, peer))
        role_drop_follower(replica, peer);
}

static void append_epoch_start(struct replica *replica)
{
    struct recovery_notice notice;
    struct slice payload = slice_of(NULL, 0);
    if (replica->recovery_epoch == replica_promise(replica)) {
        recover_begin_epoch(replica, &notice);
        payload = slice_of(&notice, sizeof notice);
    }
    struct record start = {.kind = RECORD_EPOCH_START,
                           .sequence = replica->io.random(replica->io.context)};
    bool appended = replica_append(replica, &start, payload);
    assert(appended);
}

/* Rule 10: entries behind a recovery are the sign that it has committed, so they must wait. */
static uint64_t find_entries_from(const struct log *log)
{
    struct recovery recovery = history_span_before(&log->history, log->tail.position).recovery;
    uint64_t end = recovery_end(&recovery);
    return end > max_u64(log->commit.position, log_used_recovery_end(log)) ? end : 0;
}

void lead_begin(struct replica *replica)
{
    struct log *log = &replica->log;
    uint64_t epoch = replica_promise(replica);
    assert(replica->grant.writer == NO_MEMBER && epoch > log_last_epoch(log));
    if (log->tail.position == 0) {
        uint64_t id = replica->claims.cluster_id != 0 ? replica->claims.cluster_id
                                                      : replica->io.random(replica->io.context) | 1;
        log_rebase(log, &(struct log_base){.cluster_id = id, .first = {.chain = id}}, FIRST_LEVEL);
    }
    replica->role = ROLE_LEADER;
    replica->campaigns_lost = 0;
    replica->epoch_start = log->tail;
    replica->led_from_ns = replica->now_ns;
    replica->inherited = log_rank(log);
    replica->ring_start = log_stored(log).position;
    replica->successor = NO_MEMBER;
    replica->ahead = replica->spared = 0;
    log->sync_wanted = 0;

    append_epoch_start(replica);
    replica->entries_from = find_entries_from(log);
    standing_set_goal(replica, max_u64(log->tail.position, replica->entries_from));
    if (replica->entries_from != 0 || membership_is_in_doubt(&log->history.membership))
        log->sync_wanted = log->tail.position;
    FOR_MEMBERS (peer, replica_peers(replica))
        replica->followers[peer].ask_at_ns = 0;
    lead_tend(replica);
    NOTE(replica, "leading in epoch %ju from entry %ju, with the votes of %s", (uintmax_t)epoch,
         (uintmax_t)log->tail.index + 1, members_text(replica->votes).text);
}

static bool write_is_overdue(const struct replica *replica, const struct follower *follower)
{
    if (follower->posted == follower->completed)
        return false;
    const struct flight *oldest =
        &follower->flights[(follower->completed + 1) % MAX_WRITES_IN_FLIGHT];
    return replica->now_ns - oldest->posted_ns > WRITE_PATIENCE * replica->timeout_ns;
}

void lead_tend(struct replica *replica)
{
    FOR_MEMBERS (peer, replica_peers(replica)) {
        struct follower *follower = &replica->followers[peer];
        if (follower->state == FOLLOWER_GRANTED && write_is_overdue(replica, follower)) {
            NOTE(replica, "a write to member %d does not complete: giving up its grant", peer);
            role_drop_follower(replica, peer);
        }
        if (follower->state != FOLLOWER_GRANTED &&
            has_member(replica->view->alive & ~view_standing(replica->view, STANDING_FORKED),
                       peer) &&
            replica->now_ns >= follower->ask_at_ns)
            ask_for_grant(replica, peer);
    }
    commit_advance(replica); /* our own disk may have caught up */
    recover_tend(replica);
    replica->has_settled_in = replica_established(replica);
    if (replica->has_settled_in)
        replica->disputed = 0;
}

static bool reply_is_usable(const struct replica *replica, const struct grant_reply *reply)
{
    return reply->verdict == GRANT_GIVEN && reply->tail.position <= replica->log.tail.position &&
           reply->stored <= reply->tail.position && reply->synced <= reply->stored &&
           reply->ring_bytes >= replica->log.write_span &&
           reply->tail.position - reply->stored <= reply->ring_bytes;
}

void lead_on_grant_reply(struct replica *replica, int peer, const struct grant_reply *reply)
{
    struct follower *follower = &replica->followers[peer];
    if (follower->state != FOLLOWER_ASKED || reply->head.epoch != replica_promise(replica) ||
        reply->id != follower->grant_id)
        return;
    if (reply->verdict == GRANT_NEEDS_SPANS) {
        follower->window_epoch = reply->last_epoch;
        ask_for_grant(replica, peer);
        return;
    }
    replica->ahead = reply->verdict == GRANT_AHEAD ? replica->ahead | member_bit(peer)
                                                   : without_member(replica->ahead, peer);
    if (reply->verdict == GRANT_WOULD_RESTART)
        replica->spared |= member_bit(peer);
    if (reply->verdict == GRANT_AHEAD &&
        log_rank(&replica->log).tail < replica->log.tail.position) {
        replica_withdraw(replica, "a member with a better log has returned");
        return;
    }
    if (!reply_is_usable(replica, reply) ||
        !replica->io.accept(replica->io.context, peer, &reply->ticket)) {
        role_drop_follower(replica, peer);
        return;
    }
    follower->state = FOLLOWER_GRANTED;
    follower->ask_at_ns = replica->now_ns + replica->heartbeat_ns;
    follower->ring_bytes = reply->ring_bytes;
    follower->ring_counts = reply->ring_counts != 0;
    follower->next = reply->tail;
    follower->match = reply->tail.position;
    follower->stored = follower->nudged = reply->stored;
    follower->synced = reply->synced;
    replica->granted |= member_bit(peer);
    commit_advance(replica);
}

void lead_on_report(struct replica *replica, int peer, const struct report *report)
{
    struct follower *follower = &replica->followers[peer];
    if (follower->state != FOLLOWER_GRANTED || report->head.epoch != replica_promise(replica) ||
        report->id != follower->grant_id || report->stored > follower->next.position ||
        report->synced > report->stored)
        return;
    follower->stored = max_u64(follower->stored, report->stored);
    follower->synced = max_u64(follower->synced, report->synced);
    follower->ring_counts = report->ring_counts != 0;
    follower->awaited = report->awaited;
    commit_advance(replica);
}
