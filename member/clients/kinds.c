#include "member/clients/kinds.h"

/* A peer's session is many clients', so one that would keep the others waiting is turned back. */
bool intake_wait(struct intake *intake, bool is_taken)
{
    struct member_session *session = intake->session;
    const struct context *context = intake->context;
    if (is_taken || session->page != NULL) {
        session->blocked_ns = 0;
        return is_taken;
    }
    if (session->blocked_ns == 0)
        session->blocked_ns = context->now_ns;
    return context->now_ns - session->blocked_ns >= context->settings.heartbeat_ns &&
           intake_answer(intake, REPLY_RETRY, 0);
}

/* It has the only call of replica_take_append(), which is therefore inlined. */
static bool take_append(struct intake *intake)
{
    struct replica *replica = intake->context->replica;
    if (intake->requests->pace->is_holding)
        return false;
    struct slice entry = intake->payload;
    bool has_fence = (intake->request.flags & REQUEST_IF_LOCK) != 0;
    bool is_fenced = false;
    if (has_fence) {
        enum fence_verdict verdict = fence_judge(&intake->requests->keys->fence, &entry);
        if (verdict == FENCE_MALFORMED)
            return intake_answer(intake, REPLY_INVALID, 0);
        bool is_taken = intake_wait(intake, verdict != FENCE_WAIT);
        if (verdict == FENCE_WAIT)
            return is_taken;
        is_fenced = verdict == FENCE_SHUT;
    }
    if (!replica_take_append(replica, &intake->request, entry, is_fenced, &intake->proposal))
        return false;
    if (intake->share_end > intake->end && !has_fence) {
        struct slice queued = ring_slice(&intake->session->requests.ring, intake->end,
                                         intake->share_end - intake->end);
        intake->end += replica_take_sequels(replica, &intake->request, queued.part[0],
                                            queued.length[0], &intake->proposal);
    }
    return true;
}

static bool take_command(struct intake *intake)
{
    return !intake->requests->pace->is_holding &&
           intake_wait(intake, commands_take(&intake->requests->keys->commands, &intake->request,
                                             intake->payload, &intake->proposal));
}

static bool take_question(struct intake *intake)
{
    return intake_wait(intake, commands_take_question(&intake->requests->keys->commands,
                                                      &intake->request.keys, &intake->proposal));
}

static bool take_machine_step(struct intake *intake)
{
    return steps_take(&intake->requests->keys->steps, &intake->request.machine, intake->payload,
                      &intake->proposal);
}

static bool take_user(struct intake *intake)
{
    return intake_wait(intake, user_changes_take(intake->requests->user_changes,
                                                 &intake->request.user_change, intake->payload,
                                                 intake_via(intake), &intake->proposal));
}

static bool take_barrier(struct intake *intake)
{
    struct requests *requests = intake->requests;
    struct replica *replica = intake->context->replica;
    const struct barrier_body *barrier = &intake->request.barrier;
    if (barrier->question != BARRIER_RESERVE)
        return replica_take_barrier(replica, barrier, &intake->proposal);
    if (!replica_established(replica))
        return false;
    intake->proposal = reservations_take(&requests->reservations, requests->handover,
                                         barrier->epoch, intake->payload);
    return true;
}

static bool take_trim(struct intake *intake)
{
    const struct member_host *host = &intake->context->host;
    uint64_t oldest_index = intake->request.trim.oldest_index;
    if (!replica_take_trim(intake->context->replica, oldest_index, &intake->proposal))
        return false;
    if (intake->proposal.status == REPLY_OK && host->note_trim != NULL)
        host->note_trim(host->context, intake_via(intake), oldest_index);
    return true;
}

static bool take_transfer(struct intake *intake)
{
    const struct context *context = intake->context;
    struct handover *handover = intake->requests->handover;
    uint64_t target = intake->request.transfer.member;
    if (target >= MAX_MEMBERS || !has_member(log_configuration(context->log)->members, (int)target))
        return intake_answer(intake, REPLY_INVALID, 0);
    if (handover->successor != NO_MEMBER)
        return false;
    if ((int)target == context->settings.self)
        return intake_answer(intake, REPLY_OK, log_promise(context->log));
    if (!election_may_succeed(handover->election, (int)target))
        return intake_answer(intake, REPLY_UNAVAILABLE, 0);
    handover_begin(handover, (int)target);
    intake_answer(intake, REPLY_OK, target);
    intake->proposal.awaits = AWAIT_SUCCESSOR;
    return true;
}

/* Adding one that is listed already changes nothing, and the core refuses what is no address. */
static enum reply_status vet_newcomer(const struct intake *intake, uint64_t *refusal)
{
    const struct member_host *host = &intake->context->host;
    const struct configuration *latest = &intake->context->log->history.membership.latest;
    struct seat seat;
    if (intake->request.kind != REQUEST_ADD_MEMBER || host->vet_newcomer == NULL ||
        !seat_read(&seat, intake->payload, intake->request.change.port) ||
        configuration_find(latest, &seat) != NO_MEMBER)
        return REPLY_OK;
    return host->vet_newcomer(host->context, latest, &seat, refusal);
}

/* One that is alive has the secret, and asking again must not open its seat to others. */
static void invite_newcomer(const struct intake *intake)
{
    const struct context *context = intake->context;
    const struct member_host *host = &context->host;
    int member = (int)intake->proposal.value;
    if (intake->request.kind == REQUEST_ADD_MEMBER && intake->proposal.status == REPLY_OK &&
        host->invite != NULL && !has_member(context->view->alive, member))
        host->invite(host->context, member, &context->log->history.membership.latest.seats[member]);
}

static bool take_change(struct intake *intake)
{
    struct handover *handover = intake->requests->handover;
    if (!handover_leader_stays(handover))
        return intake_answer(intake, REPLY_RETRY, 0);
    uint64_t refusal = 0;
    enum reply_status verdict = vet_newcomer(intake, &refusal);
    if (verdict != REPLY_OK)
        return intake_answer(intake, verdict, refusal);
    intake->proposal = replica_take_change(intake->context->replica, &intake->request,
                                           intake->payload, intake_via(intake));
    context_ready(intake->context, WORK_ROLE);
    invite_newcomer(intake);
    if (intake->proposal.awaits != AWAIT_SUCCESSOR)
        return true;
    int successor = election_successor(handover->election, false);
    if (successor == NO_MEMBER)
        return intake_answer(intake, REPLY_REFUSED, CHANGE_NO_MAJORITY);
    handover_try(handover, successor);
    return intake_answer(intake, REPLY_RETRY, 0);
}

static void serve_status(struct intake *intake)
{
    struct status_report report;
    status_fill(intake->requests->status, &report);
    session_reply(intake->session, &(struct reply){.length = sizeof report, .kind = REPLY_STATUS},
                  &report);
}

static void serve_read(struct intake *intake)
{
    reads_begin(intake->requests->reads, intake->session, &intake->request, intake->payload);
}

static void serve_lookup(struct intake *intake)
{
    lookups_begin(&intake->requests->keys->lookups, intake->session, &intake->request,
                  intake->payload);
}

static void serve_verify(struct intake *intake)
{
    verify_begin(intake->requests->verifier, intake->session);
}

static void serve_backup(struct intake *intake)
{
    backup_begin(intake->requests->backups, intake->session, &intake->request, intake->payload);
}

static void serve_recover(struct intake *intake)
{
    int best = NO_MEMBER;
    enum reply_status status =
        replica_ask_recovery(intake->context->replica, intake->request.recover, &best);
    struct reply reply = {.kind = REPLY_RECOVER, .status = status, .value = (uint64_t)best};
    session_reply(intake->session, &reply, NULL);
    context_ready(intake->context, WORK_ROLE);
}

static void serve_fault(struct intake *intake)
{
    const struct member_host *host = &intake->context->host;
    const struct fault_body *fault = &intake->request.fault;
    bool planned = host->plan_fault != NULL && fault->injection <= INJECT_ISOLATE &&
                   host->plan_fault(host->context, fault->injection, fault->duration_ns);
    struct reply reply = {.kind = REPLY_FAULT, .status = planned ? REPLY_OK : REPLY_INVALID};
    session_reply(intake->session, &reply, NULL);
}

static void serve_secret(struct intake *intake)
{
    const struct member_host *host = &intake->context->host;
    struct reply reply = {.kind = REPLY_SECRET, .status = REPLY_INVALID};
    if (host->tend_secret != NULL)
        reply.status = host->tend_secret(host->context, intake->request.secret, &reply.value);
    session_reply(intake->session, &reply, NULL);
}

static const struct kind kinds[] = {
    [REQUEST_APPEND] = {.take = take_append},
    [REQUEST_BARRIER] = {.take = take_barrier},
    [REQUEST_TRANSFER] = {.take = take_transfer, .is_audited = true},
    [REQUEST_TRIM] = {.take = take_trim, .is_audited = true},
    [REQUEST_ADD_MEMBER] = {.take = take_change, .is_audited = true},
    [REQUEST_REMOVE_MEMBER] = {.take = take_change, .is_audited = true},
    [REQUEST_COMMAND] = {.take = take_command},
    [REQUEST_KEYS] = {.take = take_question},
    [REQUEST_MACHINE] = {.take = take_machine_step, .is_audited = true},
    [REQUEST_USER] = {.take = take_user, .is_audited = true},
    [REQUEST_STATUS] = {.serve = serve_status},
    [REQUEST_READ] = {.serve = serve_read},
    [REQUEST_VERIFY] = {.serve = serve_verify},
    [REQUEST_RECOVER] = {.serve = serve_recover, .is_audited = true},
    [REQUEST_FAULT] = {.serve = serve_fault, .is_audited = true},
    [REQUEST_LOOKUP] = {.serve = serve_lookup},
    [REQUEST_SECRET] = {.serve = serve_secret, .is_audited = true},
    [REQUEST_BACKUP] = {.serve = serve_backup, .is_audited = true},
};

const struct kind *kind_of(uint16_t number)
{
    return &kinds[number < sizeof kinds / sizeof *kinds ? number : 0];
}
