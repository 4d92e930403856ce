#include "member/clients/requests.h"

#include "common/base/snapshot.h"
#include "member/clients/kinds.h"

/* One session's share of a step. What is waiting by then goes out as one write per follower. */
#define SHARE_BYTES (64 * KIB)

#define LEADER_REQUEST_FLAGS                                                            \
    (REQUEST_RESUME | REQUEST_SYNC | REQUEST_IF_LAST | REQUEST_FIELDS | REQUEST_BATCH | \
     REQUEST_OPAQUE_ID | REQUEST_IF_ERA | REQUEST_IF_LOCK)

static uint64_t size_limit(const struct intake *intake)
{
    const struct member_settings *settings = &intake->context->settings;
    return intake->request.kind == REQUEST_COMMAND ? settings->max_command_bytes
                                                   : settings->max_entry_bytes;
}

static enum reply_status check_request(const struct intake *intake, const struct kind *kind)
{
    const struct request *request = &intake->request;
    if (kind->take == NULL || (request->flags & ~LEADER_REQUEST_FLAGS) != 0)
        return REPLY_INVALID;
    if (request->length <= intake->context->settings.max_entry_bytes)
        return REPLY_OK;
    bool is_fenced = request->kind == REQUEST_APPEND && (request->flags & REQUEST_IF_LOCK) != 0;
    uint64_t length = request->length - (is_fenced ? fence_bytes(intake->payload) : 0);
    return length > size_limit(intake) ? REPLY_TOO_LARGE : REPLY_OK;
}

static bool would_overtake(const struct intake *intake)
{
    return forward_was_turned_back(intake->requests->forwarder, intake->session->via,
                                   &intake->request) &&
           !MUTATED("opaque-append-overtakes");
}

/* The epoch whose leader should get this request, or zero if it must be tried again later. */
static uint64_t choose_epoch(const struct intake *intake)
{
    const struct context *context = intake->context;
    uint64_t own = replica_leading_epoch(context->replica);
    /* A forwarded request is good for one epoch, so none overtakes another that was refused. */
    if (intake->session->page == NULL)
        return intake->request.epoch == own && !would_overtake(intake) ? own : 0;
    if (intake->session->refusing)
        return 0;
    if (context->stop != STOP_NOT_ASKED)
        return intake->requests->handover->successor != NO_MEMBER ? own : 0;
    uint64_t shown = context->leader_epoch;
    uint64_t epoch = own != 0 || epoch_owner(shown) == context->settings.self ? own : shown;
    /* So is a guest's, since its own member may have given it up long ago. */
    return !intake->session->is_guest || intake->request.epoch == epoch ? epoch : 0;
}

static bool takes_detour(const struct intake *intake)
{
    const struct member_session *session = intake->session;
    return session->page != NULL && session_takes_detour(session) && !session->refusing &&
           intake->context->stop == STOP_NOT_ASKED;
}

/* Requests of a new epoch wait for the old one's, which may yet turn out to have failed. */
static bool must_wait(const struct intake *intake, uint64_t epoch)
{
    return intake->requests->handover->is_draining ||
           (session_has_pending(intake->session) &&
            pending_newest(intake->session)->proposal.epoch != epoch);
}

/* What makes room must work where there is none for its record. */
static void tell_full_disks(const struct intake *intake)
{
    struct replica *replica = intake->context->replica;
    const struct request *request = &intake->request;
    char name[MACHINE_NAME_BYTES];
    if (request->kind == REQUEST_TRIM && replica_may_serve(replica))
        replica_ask_trim(replica, request->trim.oldest_index);
    if (!request_drops_machine(request) || !replica_may_serve(replica) ||
        !machine_name_read(name, intake->payload))
        return;
    const struct machine *machine =
        registry_find(log_committed_registry(intake->context->log), name);
    if (machine != NULL && machine->number != 0)
        replica_ask_drop(replica, machine->id);
}

/* Whether a majority has stood by this leader since the request came. That takes no disk. */
static bool is_confirmed(const struct intake *intake)
{
    struct replica *replica = intake->context->replica;
    struct confirmation *confirmation = &intake->session->confirmation;
    if (confirmation->end != intake->end ||
        confirmation->round.epoch != replica_leading_epoch(replica))
        *confirmation = (struct confirmation){intake->end, replica_confirm(replica, REPLY_OK, 0)};
    struct reply reply = {.status = REPLY_OK};
    return replica_settle(replica, &confirmation->round, &reply) == FATE_KNOWN &&
           reply.status == REPLY_OK;
}

/* A deposed leader may have missed a removal too. It commits nothing, but full disks do not wait.
 */
static bool take_from_listed(struct intake *intake, const struct kind *kind)
{
    if (request_makes_room(&intake->request)) {
        if (!is_confirmed(intake))
            return false;
        tell_full_disks(intake);
    }
    return kind->take(intake);
}

/* The member that let the user in may have been cut off while it was removed. */
__attribute__((noinline)) static bool take_from_user(struct intake *intake, const struct kind *kind)
{
    const struct request *request = &intake->request;
    switch (users_table_judge(intake->requests->user_changes->table, request->user,
                              session_mark(intake->session, request->origin))) {
    case USER_IS_LISTED:
        return take_from_listed(intake, kind);
    case USER_IS_GONE:
        return intake_answer(intake, REPLY_DENIED, USER_NOBODY);
    default:
        return intake_wait(intake, false);
    }
}

/* Every answer goes through the pending runs, so that none overtakes an earlier one. */
static bool take_leader_request(struct intake *intake, const struct kind *kind, bool is_denied,
                                uint64_t first_run)
{
    const struct context *context = intake->context;
    struct member_session *session = intake->session;
    const struct request *request = &intake->request;
    if ((request->flags & REQUEST_RESUME) != 0 && session->refusing) {
        if (session->forwarded > 0 || session_has_pending(session))
            return false;
        session->refusing = false;
        session_draw_origin(session);
    }
    enum reply_status fault = is_denied ? REPLY_DENIED : check_request(intake, kind);
    if (request_makes_room(request) && request->user == 0 && fault == REPLY_OK)
        tell_full_disks(intake);
    if (fault == REPLY_OK && takes_detour(intake))
        return detour_request(intake->requests->forwarder->detours, session, *request,
                              intake->payload);
    uint64_t epoch = fault == REPLY_OK ? choose_epoch(intake) : 0;
    if (epoch != 0 && epoch_owner(epoch) != context->settings.self)
        return forward_request(intake->requests->forwarder, session, epoch, *request,
                               intake->payload);

    if (session->forwarded > 0 || !pending_has_room(session))
        return false;
    if (fault != REPLY_OK)
        intake_answer(intake, fault, is_denied ? access_needed(request) : size_limit(intake));
    else if (epoch == 0)
        intake_answer(intake, REPLY_RETRY, 0);
    else if (must_wait(intake, epoch) ||
             !(request->user == 0 ? kind->take(intake) : take_from_user(intake, kind)))
        return false;
    if (intake->proposal.status == REPLY_RETRY && session->page == NULL)
        forward_turn_back(intake->requests->forwarder, session->via, request);
    /* Joining a run of an earlier step would hold back its answer. */
    pending_add(session, &intake->proposal, request->origin, session->pending_tail != first_run);
    return true;
}

/* The host hears of a request before it has any effect, and once, however long it is queued. */
static bool is_news_to_host(const struct intake *intake)
{
    struct member_session *session = intake->session;
    if (session->page == NULL || session->is_guest || session->noted == intake->end)
        return false;
    session->noted = intake->end;
    return true;
}

static void audit(const struct intake *intake)
{
    const struct member_host *host = &intake->context->host;
    if (intake->request.kind == REQUEST_BACKUP && !backup_starts(&intake->request, intake->payload))
        return;
    if (host->note_request != NULL && is_news_to_host(intake))
        host->note_request(host->context, intake->session->client, &intake->request,
                           intake->payload);
}

/* Out of line, so that an append pays nothing for it. One of an unknown kind is merely invalid. */
__attribute__((noinline)) static bool check_role(const struct intake *intake,
                                                 const struct kind *kind)
{
    const struct member_host *host = &intake->context->host;
    if (access_allows(intake->session->rights, &intake->request) ||
        (kind->take == NULL && kind->serve == NULL))
        return true;
    if (host->note_denial != NULL && is_news_to_host(intake))
        host->note_denial(host->context, intake->session->client, &intake->request);
    return false;
}

static void deny(const struct intake *intake)
{
    const struct request *request = &intake->request;
    struct reply reply = {.kind = reply_kind_for(request->kind),
                          .status = REPLY_DENIED,
                          .value = access_needed(request),
                          .tag = request->sequence};
    session_reply(intake->session, &reply, NULL);
}

/* Through another member, a client can ask for nothing that concerns this one. */
static bool may_be_served(const struct intake *intake)
{
    const struct member_session *session = intake->session;
    return session->page != NULL && (!session->is_guest || intake->request.kind == REQUEST_READ);
}

/* False if the request has to stay in the queue for now. */
static bool take_request(struct intake *intake, uint64_t first_run)
{
    const struct kind *kind = kind_of(intake->request.kind);
    const struct member_session *session = intake->session;
    bool is_denied = intake->request.kind != session->unchecked_kind && !check_role(intake, kind);
    if (!session->names_users)
        intake->request.user = session->rights.user;
    if (kind->is_audited && !is_denied)
        audit(intake);
    if (kind->serve == NULL || !may_be_served(intake))
        return take_leader_request(intake, kind, is_denied, first_run);
    if (is_denied)
        deny(intake);
    else
        kind->serve(intake);
    return true;
}

static bool take_share(struct requests *requests, struct member_session *session)
{
    struct context *context = requests->context;
    struct queue *queue = &session->requests;
    uint64_t start = queue->position;
    uint64_t first_run = session->pending_tail;
    struct intake intake;
    intake.requests = requests;
    intake.context = context;
    intake.session = session;
    intake.share_end = min_u64(session->seen, start + min_u64(SHARE_BYTES, queue->ring.size));
    /* Searching the table of producers uses up the share too: a byte for each step. */
    const uint64_t *steps = &context->log->producers.steps;
    uint64_t share_end = start + *steps + SHARE_BYTES;
    while (session->broken == NULL && session->seen - queue->position >= sizeof intake.request &&
           queue->position + *steps < share_end) {
        ring_read(&queue->ring, queue->position, &intake.request, sizeof intake.request);
        snapshot_pin(&intake.request);
        uint64_t size = sizeof intake.request + align8(intake.request.length);
        if (size > queue->ring.size)
            session_break(session, "a request is longer than its queue");
        if (size > session->seen - queue->position)
            break;
        intake.payload = ring_slice(&queue->ring, queue->position + sizeof intake.request,
                                    intake.request.length);
        intake.end = queue->position + size;
        if (!take_request(&intake, first_run))
            break;
        queue->position = intake.end;
    }
    if (queue->position == start)
        return false;
    queue_release(queue);
    /* These may wait for long, so it is the reply that tells whether more is likely soon. */
    if ((intake.request.kind == REQUEST_READ || intake.request.kind == REQUEST_LOOKUP) &&
        queue->position == start + sizeof intake.request + align8(intake.request.length))
        return false;
    context_ready(context,
                  WORK_ANSWERS | (replica_copy_may_be_urgent(context->replica) ? WORK_COPY : 0));
    return true;
}

static bool poll_session(struct requests *requests, struct member_session *session)
{
    struct member_sessions *sessions = requests->sessions;
    struct queue *queue = &session->requests;
    /* The latest sender is the likeliest next one. For the others it would only cost. */
    if (session == sessions->latest_sender)
        queue_prefetch(queue, 0);
    if (session->read.wants != 0)
        reads_review_allowance(requests->reads, session);
    uint64_t waiting = queue_waiting(queue);
    session->seen = queue->position + waiting;
    if (waiting == 0)
        return false;
    if (waiting > queue->ring.size)
        session_break(session, "its request queue is garbled");
    queue_prefetch(queue, sizeof(struct request));
    session->heard_ns = requests->context->now_ns;
    if (session->page != NULL)
        sessions->latest_sender = session;
    return take_share(requests, session);
}

bool requests_take(struct requests *requests)
{
    bool took = false;
    struct member_session *const *polled = requests->sessions->sets[SESSIONS_POLLED].at;
    size_t count = requests->sessions->sets[SESSIONS_POLLED].count;
    /* The first in line rotates, so that a full ring starves nobody. */
    size_t next = count > 1 ? requests->turn++ % count : 0;
    for (size_t i = 0; i < count; i++) {
        took |= poll_session(requests, polled[next]);
        next = next + 1 < count ? next + 1 : 0;
    }
    FOR_MEMBERS (peer, requests->forwarder->busy)
        took |= poll_session(requests, forward_session(requests->forwarder, peer));
    return took;
}
