#include "member/state.h"

struct verify_message {
    struct message_head head;
    uint64_t id;
    struct log_point goal;         /* request */
    struct member_verdict verdict; /* reply */
};

static void begin_scrub(struct member *node, int asker, uint64_t id, struct log_point from,
                        struct log_point goal)
{
    struct scrub *scrub = &node->scrub;
    scrub->stage = SCRUB_READING;
    scrub->asker = asker;
    scrub->id = id;
    scrub->cursor = from;
    scrub->goal = goal;
    scrub->end = log_stored(&node->replica.log).position;
    scrub->cuts = node->replica.log.cuts;
    scrub->mended_before = node->repair.mended;
    scrub->damaged = false;
    scrub->give_up_ns = node_now(node) + steer_patience_ns(node);
    node->stirred = true;
}

void verify_start_up(struct member *node, struct log_point from)
{
    const struct log *log = &node->replica.log;
    if (!log->keep.base_owed && from.position < log_stored(log).position)
        begin_scrub(node, NO_MEMBER, 0, from, from);
}

static void conclude(struct member *node, enum verify_state state)
{
    struct scrub *scrub = &node->scrub;
    scrub->verdict = (struct member_verdict){
        .index = node->settings.self,
        .state = (int32_t)state,
        .first = node->replica.log.first.index + 1,
        .checked = scrub->cursor.index,
        .mended = node->repair.mended - scrub->mended_before,
    };
    scrub->stage = scrub->asker == NO_MEMBER ? SCRUB_IDLE : SCRUB_ANSWERING;
}

static void scrub_read_done(struct member *node, struct disk_job *job)
{
    struct scrub *scrub = &node->scrub;
    if (scrub->stage != SCRUB_READING || scrub->cuts != node->replica.log.cuts ||
        job->read.from.position != scrub->cursor.position)
        return;
    scrub->damaged = job->result == STORE_DAMAGED;
    if (scrub->damaged)
        repair_damage_at(node, scrub->cursor);
    if (job->result != STORE_OK) {
        scrub->read_at_ns = node_now(node) + node->settings.heartbeat_ns;
    } else if (job->read.end.position > scrub->cursor.position) {
        scrub->cursor = job->read.end;
        scrub->give_up_ns = node_now(node) + steer_patience_ns(node);
    } else if (job->read.limit == scrub->goal.position) {
        conclude(node, VERIFY_DIFFERS); /* the goal lies inside one of our records */
    }
}

static void advance_scrub(struct member *node)
{
    struct scrub *scrub = &node->scrub;
    const struct log *log = &node->replica.log;
    if (scrub->cuts != log->cuts && scrub->asker == NO_MEMBER) {
        scrub->stage = SCRUB_IDLE;
        return;
    }
    if (scrub->cuts != log->cuts || scrub->cursor.position < log->first.position) {
        scrub->cursor = log->first;
        scrub->cuts = log->cuts;
    }
    /* Agreement rests on committed records only: the others may yet be cut, rightly. */
    uint64_t stored = log_stored(log).position;
    bool past_goal = scrub->cursor.position >= scrub->goal.position;
    uint64_t limit = past_goal
                         ? min_u64(stored, scrub->end)
                         : min_u64(min_u64(stored, scrub->goal.position), log->commit.position);

    if ((scrub->asker != NO_MEMBER && !replica_may_serve(&node->replica)) ||
        (scrub->cursor.position == scrub->goal.position && scrub->goal.position > 0 &&
         scrub->cursor.chain != scrub->goal.chain)) {
        conclude(node, VERIFY_DIFFERS);
    } else if (past_goal && scrub->cursor.position >= limit) {
        conclude(node, VERIFY_GOOD);
    } else if (scrub->asker != NO_MEMBER && node_now(node) >= scrub->give_up_ns) {
        conclude(node, scrub->damaged ? VERIFY_DAMAGED : VERIFY_BEHIND);
    } else if (scrub->cursor.position < limit && node_now(node) >= scrub->read_at_ns) {
        scrub->job.read.from = scrub->cursor;
        scrub->job.read.limit = limit;
        job_submit(node, &scrub->job, JOB_READ, scrub_read_done);
    }
}

static void take_verdict(struct member *node, int member, uint64_t id,
                         struct member_verdict verdict)
{
    struct verification *verification = &node->verification;
    if (id != verification->id || !has_member(verification->awaited, member))
        return;
    verification->verdicts[member] = verdict;
    verification->awaited = without_member(verification->awaited, member);
}

static bool send_verdict(struct member *node, int asker, uint64_t id, struct member_verdict verdict)
{
    if (asker == node->settings.self) {
        take_verdict(node, asker, id, verdict);
        return true;
    }
    struct verify_message reply = {.head.kind = MESSAGE_VERIFY_REPLY, .id = id, .verdict = verdict};
    return node_send(node, asker, &reply, sizeof reply);
}

static void take_request(struct member *node, int asker, uint64_t id, struct log_point goal)
{
    const struct scrub *scrub = &node->scrub;
    if (scrub->stage != SCRUB_IDLE && scrub->asker != NO_MEMBER && scrub->asker != asker)
        send_verdict(node, asker, id, (struct member_verdict){.state = VERIFY_BUSY});
    else
        begin_scrub(node, asker, id, node->replica.log.first, goal);
}

void verify_begin(struct member *node, struct member_session *session)
{
    struct verification *verification = &node->verification;
    if (verification->session != NULL) {
        session_reply(session, &(struct reply){.kind = REPLY_VERIFY, .status = REPLY_UNAVAILABLE},
                      NULL);
        return;
    }
    replica_follow(&node->replica);
    struct log_point goal = node->replica.log.commit;
    *verification = (struct verification){.session = session,
                                          .id = verification->id + 1,
                                          .awaited = node->election.liveness.alive,
                                          .through = goal.index};
    struct verify_message request = {
        .head.kind = MESSAGE_VERIFY_REQUEST, .id = verification->id, .goal = goal};
    FOR_MEMBERS (peer, liveness_peers(&node->election.liveness)) {
        if (!node_send(node, peer, &request, sizeof request))
            verification->awaited = without_member(verification->awaited, peer);
    }
    take_request(node, node->settings.self, verification->id, goal);
    node->stirred = true;
}

void verify_forget(struct member *node, const struct member_session *session)
{
    if (node->verification.session == session)
        node->verification.session = NULL;
}

void verify_receive(struct member *node, int peer, const void *bytes, size_t length)
{
    struct verify_message message;
    if (!message_take(&message, sizeof message, bytes, length))
        return;
    if (message.head.kind == MESSAGE_VERIFY_REQUEST)
        take_request(node, peer, message.id, message.goal);
    else
        take_verdict(node, peer, message.id, message.verdict);
}

void verify_peer_lost(struct member *node, int peer)
{
    node->verification.awaited = without_member(node->verification.awaited, peer);
    if (node->scrub.asker == peer)
        node->scrub.stage = SCRUB_IDLE;
}

static void answer_client(struct member *node)
{
    struct verification *verification = &node->verification;
    struct verify_report report = {.through = verification->through};
    FOR_MEMBERS (member, node->members.shown.members) {
        report.members[report.member_count] = verification->verdicts[member];
        report.members[report.member_count++].index = member;
    }
    session_reply(verification->session,
                  &(struct reply){.length = sizeof report, .kind = REPLY_VERIFY}, &report);
    verification->session = NULL;
}

void verify_tend(struct member *node)
{
    struct scrub *scrub = &node->scrub;
    if (scrub->stage == SCRUB_READING && !scrub->job.busy)
        advance_scrub(node);
    if (scrub->stage == SCRUB_ANSWERING &&
        send_verdict(node, scrub->asker, scrub->id, scrub->verdict))
        scrub->stage = SCRUB_IDLE;
    node->verification.awaited &= node->election.liveness.alive;
    if (node->verification.session != NULL && node->verification.awaited == 0)
        answer_client(node);
}
