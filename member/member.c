/* One step of a member: requests in, writes out, the fabric's events, and the work that is ready.
 */
#include "member/parts.h"

#define EVENTS_PER_STEP 256

/* How often to look at a full link, which raises no event when it has room again. */
#define GLANCE_NS (200 * MICROSECOND)

/* The work that is seldom ready, and so is looked for all at once. */
#define SELDOM_WORK (WORK_PROGRESS | WORK_ROLE | WORK_REPAIR | WORK_VERIFY)

static void receive_for_replica(struct member *member, int peer, uint32_t kind, const void *bytes,
                                size_t length)
{
    bool is_progress = kind == MESSAGE_REPORT || kind == MESSAGE_NUDGE;
    /* Whom this member stands by may have changed with the beat just before. */
    if (!is_progress)
        beats_show(&member->beats, false);
    replica_receive(member->context.replica, peer, bytes, length);
    /* At once, so that no vote is counted from one whose index has gone to another. */
    members_tend(&member->members);
    context_ready(&member->context, is_progress ? WORK_PROGRESS : WORK_ROLE);
}

static void receive_for_log(struct member *member, int peer, uint32_t kind, const void *bytes,
                            size_t length)
{
    switch (kind) {
    case MESSAGE_REPAIR_REQUEST:
        lender_receive(&member->lender, peer, bytes, length);
        break;
    case MESSAGE_REPAIR_REPLY:
        repair_receive(&member->repair, peer, bytes, length);
        break;
    case MESSAGE_VERIFY_REQUEST:
    case MESSAGE_VERIFY_REPLY:
        verify_receive(&member->verifier, peer, bytes, length);
        break;
    case MESSAGE_ORPHANS:
        orphans_receive(&member->keys.orphans, bytes, length);
        break;
    case MESSAGE_USERS:
        users_gate_receive(&member->gate, peer, bytes, length);
        break;
    case MESSAGE_CONFIGURATION:
        members_receive(&member->members, bytes, length);
        break;
    default:
        receive_for_replica(member, peer, kind, bytes, length);
        break;
    }
}

static void receive_for_detour(struct member *member, int peer, const void *bytes, size_t length)
{
    const char *fault = detours_receive(&member->detours, peer, bytes, length);
    if (fault != NULL)
        peer_drop_link(&member->peers, peer, fault);
}

static enum member_activity receive(struct member *member, int peer, const void *bytes,
                                    size_t length)
{
    struct message_head head;
    if (!message_take(&head, sizeof head, bytes, length))
        return MEMBER_TENDED;
    switch (head.kind) {
    case MESSAGE_FORWARDED_REQUESTS:
        forward_receive_requests(&member->forwarder, peer, bytes, length);
        return MEMBER_SERVING;
    case MESSAGE_FORWARDED_REPLIES:
        forward_receive_replies(&member->forwarder, peer, bytes, length);
        return MEMBER_SERVING;
    case MESSAGE_CHANNEL:
        receive_for_detour(member, peer, bytes, length);
        return MEMBER_SERVING;
    case MESSAGE_BEAT:
        beats_receive(&member->beats, peer, bytes, length);
        context_ready(&member->context, WORK_ROLE);
        return MEMBER_TENDED;
    default:
        if (member->context.stop != STOP_SEALING)
            receive_for_log(member, peer, head.kind, bytes, length);
        return MEMBER_TENDED;
    }
}

static enum member_activity take_event(struct member *member, const struct fabric_event *event)
{
    struct context *context = &member->context;
    int peer = event->peer;
    /* After a crash mark or a dropped link, whatever is still queued from that peer is stale. */
    if (!has_member(member->peers.linked, peer) && event->kind != FABRIC_LINK_UP &&
        event->kind != FABRIC_LINK_DOWN)
        return MEMBER_TENDED;
    switch (event->kind) {
    case FABRIC_WRITTEN:
        replica_written(context->replica, peer, event->token);
        context_ready(context, member->handover.successor == NO_MEMBER ? WORK_ANSWERS : WORK_ROLE);
        return MEMBER_SERVING;
    case FABRIC_MESSAGE:
        return receive(member, peer, event->data, event->length);
    case FABRIC_BEAT:
        beats_take(&member->beats, peer, event->data, event->length);
        break;
    case FABRIC_ECHO:
        beats_take_echo(&member->beats, peer, event->data, event->length);
        break;
    case FABRIC_WRITE_FAILED:
        context_note(context, "a write to member %d failed: %s", peer, event->why);
        member->meter.counts.peers[peer].failed_writes++;
        replica_write_failed(context->replica, peer);
        break;
    case FABRIC_CRASHED:
        peer_on_crash(&member->peers, peer);
        break;
    case FABRIC_LINK_UP:
        users_gate_on_link_up(&member->gate, peer);
        members_on_link_up(&member->members, peer);
        break;
    case FABRIC_LINK_DOWN:
        peer_on_link_down(&member->peers, peer, event->why);
        break;
    }
    context_ready(context, WORK_ROLE);
    return MEMBER_TENDED;
}

static enum member_activity busier(enum member_activity a, enum member_activity b)
{
    return a > b ? a : b;
}

static enum member_activity take_events(struct member *member)
{
    struct fabric *fabric = member->context.fabric;
    enum member_activity activity = MEMBER_IDLE;
    struct fabric_event event;
    for (int i = 0; i < EVENTS_PER_STEP && fabric->ops->next(fabric, &event); i++)
        activity = busier(activity, take_event(member, &event));
    return activity;
}

/* Whether that work is ready. If so it no longer is, nor waits. */
static bool take_work(struct member *member, unsigned work)
{
    if ((member->context.ready & work) == 0)
        return false;
    member->context.ready &= ~work;
    member->waiting &= ~work;
    return true;
}

static void wait_if(struct member *member, unsigned work, bool waits)
{
    member->waiting |= waits ? work : 0;
}

static void tick(struct member *member)
{
    struct context *context = &member->context;
    observer_tick(&member->observer);
    beats_read(&member->beats, member->sessions.sets[SESSIONS_PENDING].count > 0 ||
                                   member->sessions.sets[SESSIONS_FORWARDING].count > 0);
    leadership_tick(&member->leadership);
    disk_tick(&member->disk);
    sessions_tick(&member->sessions);
    context_ready(context, WORK_ROLE);
}

static void show_role(struct member *member, bool is_tick)
{
    struct context *context = &member->context;
    uint64_t leader_epoch = view_leader_epoch(context->view);
    bool changed = leader_epoch != context->leader_epoch;
    context->leader_epoch = leader_epoch;
    context->is_halted = status_is_halted_by_fork(&member->status);
    uint64_t detour_epoch = context->detour.epoch;
    bypass_review(&member->bypass);
    detours_review(&member->detours);
    changed |= context->detour.epoch != detour_epoch;
    if (is_tick || changed || context->stop != STOP_NOT_ASKED)
        sessions_show(&member->sessions, changed);
    if (observer_review(&member->observer, is_tick) && context->host.show != NULL)
        context->host.show(context->host.context, member);
}

static void tend_role(struct member *member, bool is_tick)
{
    struct context *context = &member->context;
    replica_follow(context->replica);
    members_tend(&member->members);
    if (replica_status(context->replica).is_removed)
        stop_begin(&member->stop);
    peer_review_all(&member->peers);
    beats_show(&member->beats, is_tick);
    if (context->stop != STOP_SEALING) {
        leadership_tend(&member->leadership);
        members_spread(&member->members);
        replica_tend(context->replica);
    }
    stop_tend(&member->stop);
    members_tend(&member->members);
    beats_show(&member->beats, false);
    if (context->life == MEMBER_RUNNING)
        state_save(&member->state);
    show_role(member, is_tick);
    if (member->sessions.sets[SESSIONS_FOLLOWING].count > 0) {
        reads_review(&member->reads);
        rounds_on_news(&member->rounds);
    }
    orphans_tend(&member->keys.orphans);
    lookups_review(&member->keys.lookups);
    context_ready(context, member->waiting | WORK_KEYS | WORK_USERS | WORK_COPY);
}

static void do_seldom_work(struct member *member, bool is_tick)
{
    struct context *context = &member->context;
    pace_tend(&member->pace);
    if (take_work(member, WORK_PROGRESS)) {
        bool is_steady = replica_advance(context->replica);
        context_ready(context, is_steady && handover_leader_stays(&member->handover)
                                   ? (member->waiting & (WORK_ANSWERS | WORK_VERIFY)) | WORK_COPY
                                   : WORK_ROLE);
    }
    if (take_work(member, WORK_ROLE))
        tend_role(member, is_tick);
    if (take_work(member, WORK_REPAIR) && context->stop != STOP_SEALING)
        wait_if(member, WORK_REPAIR, repair_tend(&member->repair));
    if (take_work(member, WORK_VERIFY) && context->stop != STOP_SEALING)
        wait_if(member, WORK_VERIFY, verify_tend(&member->verifier));
}

/* The commit raises no event of its own. */
static void notice_commit(struct member *member)
{
    struct context *context = &member->context;
    if (member->commit < context->log->history.proposal_end)
        context_ready(context, WORK_KEYS | WORK_USERS | WORK_COPY); /* a trim may have committed */
    else if (keys_await_commit(&member->keys))
        context_ready(context, WORK_KEYS);
    member->commit = context->log->commit.position;
    context_ready(context, member->waiting & (WORK_ANSWERS | WORK_READS));
    if (membership_is_in_doubt(&context->log->history.membership))
        context_ready(context, WORK_ROLE);
    if (member->sessions.sets[SESSIONS_FOLLOWING].count > 0)
        rounds_on_news(&member->rounds);
}

static bool pump_tunnels(struct member *member)
{
    bool sent = false;
    FOR_MEMBERS (peer, member->forwarder.busy) {
        const char *broken = forward_session(&member->forwarder, peer)->broken;
        if (broken != NULL)
            peer_drop_link(&member->peers, peer, broken);
        else
            sent |= forward_pump(&member->forwarder, peer);
    }
    return sent;
}

static bool publish(struct member *member)
{
    if (member->sessions.sets[SESSIONS_UNPUBLISHED].count == 0)
        return false;
    sessions_publish(&member->sessions);
    return true;
}

static inline bool answer_writers(struct member *member)
{
    struct member_sessions *sessions = &member->sessions;
    if (take_work(member, WORK_ANSWERS)) {
        FOR_SESSIONS (session, sessions, SESSIONS_PENDING)
            pending_settle(&member->handover, session);
        wait_if(member, WORK_ANSWERS, sessions->sets[SESSIONS_PENDING].count > 0);
    }
    return publish(member);
}

static void tend_users(struct member *member)
{
    users_table_tend(&member->users);
    user_changes_tend(&member->user_changes);
    users_gate_tend(&member->gate);
}

/* After the answers to appends, which must not wait for it. */
static enum member_activity tend_keys(struct member *member)
{
    struct context *context = &member->context;
    take_work(member, WORK_KEYS);
    if (take_work(member, WORK_USERS))
        tend_users(member);
    if (keys_tend(&member->keys))
        context_ready(context, WORK_KEYS);
    return answer_writers(member) ? MEMBER_SERVING : MEMBER_TENDED;
}

static enum member_activity serve_readers(struct member *member)
{
    if (member->context.now_ns >= member->rounds.due_ns)
        rounds_run(&member->rounds);
    if (take_work(member, WORK_READS))
        wait_if(member, WORK_READS, reads_tend(&member->reads));
    if (take_work(member, WORK_BACKUPS))
        wait_if(member, WORK_BACKUPS, backups_tend(&member->backups));
    bool expects_more = member->reads.expects_more;
    member->reads.expects_more = false;
    if (!publish(member))
        return MEMBER_IDLE;
    return expects_more || !rounds_have_crowd(&member->rounds) ? MEMBER_SERVING : MEMBER_TENDED;
}

static void begin_step(struct member *member, uint64_t now_ns)
{
    struct context *context = &member->context;
    if (now_ns >= member->meter.due_ns) {
        struct progress progress = {context->now_ns, replica_leading_epoch(context->replica),
                                    context->log->tail.index, context->log->commit.index};
        meter_sample(&member->meter, progress, now_ns);
    }
    context->now_ns = now_ns;
    replica_set_time(context->replica, now_ns);
    if (now_ns >= member->pace.due_ns)
        pace_tend(&member->pace);
}

/* Out of line, so that a profile shows it whole. */
__attribute__((noinline)) enum member_activity member_step(struct member *member, uint64_t now_ns)
{
    struct context *context = &member->context;
    if (context->life != MEMBER_RUNNING)
        return MEMBER_IDLE;
    begin_step(member, now_ns);
    bool served = requests_take(&member->requests);
    replica_flush(context->replica);
    enum member_activity activity = take_events(member);

    bool is_tick = liveness_tick(&member->election.liveness, now_ns);
    if (is_tick)
        tick(member);
    if ((context->ready & SELDOM_WORK) != 0) {
        do_seldom_work(member, is_tick);
        activity = busier(activity, MEMBER_TENDED);
    }
    if (context->log->commit.position != member->commit)
        notice_commit(member);
    served |= pump_tunnels(member);
    served |= answer_writers(member);
    if ((context->ready & WORK_KEYS) != 0 || now_ns >= member->keys.due_ns)
        activity = busier(activity, tend_keys(member));
    if (context->ready != 0 || now_ns >= member->rounds.due_ns)
        activity = busier(activity, serve_readers(member));
    if (context->life != MEMBER_RUNNING)
        return MEMBER_TENDED;
    if (member->detours.channels != NULL)
        served |= detours_pump(&member->detours);
    if (take_work(member, WORK_COPY) || now_ns >= member->copier.due_ns)
        copier_tend(&member->copier,
                    hold_both(backups_hold(&member->backups), applier_hold(&member->keys.applier)));
    return served ? MEMBER_SERVING
                  : busier(activity, context->ready != 0 ? MEMBER_TENDED : MEMBER_IDLE);
}

uint64_t member_rest(struct member *member)
{
    struct context *context = &member->context;
    bool calm = sessions_rest(&member->sessions);
    if (!context->fabric->ops->rest(context->fabric) || !calm || context->ready != 0 ||
        context->log->commit.position != member->commit)
        return 0;
    uint64_t due_ns =
        min_u64(member->election.liveness.next_tick_ns, replica_flush_due_ns(context->replica));
    due_ns = min_u64(due_ns, min_u64(member->pace.due_ns, member->rounds.due_ns));
    due_ns = min_u64(due_ns, min_u64(member->copier.due_ns, member->keys.due_ns));
    if (member->forwarder.congested != 0 || member->detours.is_congested)
        due_ns = min_u64(due_ns, context->now_ns + GLANCE_NS);
    return due_ns;
}

void member_wake(struct member *member)
{
    member->context.fabric->ops->wake(member->context.fabric);
    sessions_wake(&member->sessions);
}
