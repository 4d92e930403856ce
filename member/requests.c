/* Takes requests off a session's queue, and does, forwards or refuses each. All are untrusted. */
#include "member/intake.h"

/* One session's share of a step. What is waiting by then goes out as one write per follower. */
#define SHARE_BYTES (64 * KIB)

#define LEADER_REQUEST_FLAGS                                                            \
    (REQUEST_RESUME | REQUEST_SYNC | REQUEST_IF_LAST | REQUEST_FIELDS | REQUEST_BATCH | \
     REQUEST_OPAQUE_ID | REQUEST_IF_ERA)

struct pending *intake_add_pending(struct intake *intake, uint16_t kind)
{
    struct member_session *session = intake->session;
    intake->run = &session->pending[session->pending_tail++ % SESSION_PENDING];
    *intake->run = (struct pending){
        .kind = kind,
        .flags = intake->request.flags & REQUEST_SYNC,
        .count = 1,
        .origin = intake->request.origin,
        .epoch = replica_promise(&intake->node->replica),
    };
    return intake->run;
}

bool intake_answer_in_turn(struct intake *intake, enum reply_status status, uint64_t value)
{
    struct pending *run = intake->run;
    if (status == REPLY_RETRY) {
        intake->session->refusing = true;
        if (run != NULL && run->status == REPLY_RETRY && run->origin == intake->request.origin) {
            run->count++;
            return true;
        }
    }
    run = intake_add_pending(intake, 0);
    run->status = status;
    run->value = value;
    return true;
}

static uint64_t barrier_value(const struct member *node, const struct request *request)
{
    uint64_t argument = request->argument;
    const struct log *log = &node->replica.log;
    const struct membership *membership = &log->history.membership;
    if (argument == BARRIER_ERA)
        return lineage_era_start(log, request->barrier.index);
    if (argument == BARRIER_CONFIGURATION)
        return log->commit.position >= membership->end ? membership->latest.version
                                                       : membership->settled.version;
    return argument == BARRIER_OLDEST ? log_oldest_index(log) : log->commit.index;
}

/* Rule 6: the commit is noted first, and the round that confirms it is posted after. */
static bool take_barrier(struct intake *intake)
{
    struct replica *replica = &intake->node->replica;
    if (!replica_established(replica))
        return false;
    if (intake->request.argument == BARRIER_RESERVE)
        return reservations_take(intake);
    struct pending *run = intake_add_pending(intake, REQUEST_BARRIER);
    run->value = barrier_value(intake->node, &intake->request);
    run->until = replica_begin_round(replica);
    return true;
}

bool requests_trim(struct member *node, int via, uint64_t oldest_index)
{
    if (!replica_append_trim(&node->replica, oldest_index))
        return false;
    if (node->host.note_trim != NULL)
        node->host.note_trim(node->host.context, via, oldest_index);
    return true;
}

static bool take_trim(struct intake *intake)
{
    struct replica *replica = &intake->node->replica;
    if (!replica_established(replica))
        return false;
    if (intake->request.argument > replica->log.commit.index + 1)
        return intake_answer_in_turn(intake, REPLY_INVALID, replica->log.commit.index + 1);
    uint64_t oldest_index = log_oldest_index(&replica->log);
    if (!requests_trim(intake->node, intake->session->via, intake->request.argument))
        return false;
    struct pending *run = intake_add_pending(intake, REQUEST_TRIM);
    run->until = replica->log.tail.position;
    run->value = oldest_index;
    return true;
}

static bool take_transfer(struct intake *intake)
{
    struct member *node = intake->node;
    uint64_t target = intake->request.argument;
    if (target >= MAX_MEMBERS || !has_member(node->members.shown.members, (int)target))
        return intake_answer_in_turn(intake, REPLY_INVALID, 0);
    if (node->steering.successor != NO_MEMBER)
        return false;
    if ((int)target == node->settings.self)
        return intake_answer_in_turn(intake, REPLY_OK, replica_promise(&node->replica));
    if (!election_may_succeed(&node->election, (int)target))
        return intake_answer_in_turn(intake, REPLY_UNAVAILABLE, 0);
    steer_begin_handover(node, (int)target);
    intake_add_pending(intake, REQUEST_TRANSFER)->value = target;
    return true;
}

/* Requests of a new epoch wait for the old one's, which may yet turn out to have failed. */
static bool has_older_pending(const struct member_session *session, uint64_t epoch)
{
    return session_has_pending(session) &&
           session->pending[(session->pending_tail - 1) % SESSION_PENDING].epoch != epoch;
}

static bool take_as_leader(struct intake *intake)
{
    struct member *node = intake->node;
    if (node->steering.draining ||
        has_older_pending(intake->session, replica_promise(&node->replica)))
        return false;
    switch (intake->request.kind) {
    case REQUEST_APPEND:
        return appends_take(intake);
    case REQUEST_BARRIER:
        return take_barrier(intake);
    case REQUEST_TRIM:
        return take_trim(intake);
    case REQUEST_TRANSFER:
        return take_transfer(intake);
    default:
        return changes_take(intake);
    }
}

static enum reply_status check_request(const struct intake *intake)
{
    const struct request *request = &intake->request;
    if (request->kind < REQUEST_APPEND || request->kind > REQUEST_REMOVE_MEMBER ||
        (request->flags & ~LEADER_REQUEST_FLAGS) != 0)
        return REPLY_INVALID;
    return request->length > intake->node->settings.max_entry_bytes ? REPLY_TOO_LARGE : REPLY_OK;
}

/* The epoch whose leader should get this request, or zero if it must be tried again later. */
static uint64_t choose_epoch(const struct intake *intake)
{
    const struct member *node = intake->node;
    uint64_t own = node->replica.role == ROLE_LEADER ? replica_promise(&node->replica) : 0;
    /* A forwarded request is good for one epoch, so none overtakes another that was refused. */
    if (intake->session->page == NULL)
        return intake->request.epoch == own ? own : 0;
    if (intake->session->refusing)
        return 0;
    if (node->steering.stop != STOP_NOT_ASKED)
        return node->steering.successor != NO_MEMBER ? own : 0;
    uint64_t shown = node->steering.leader_epoch;
    return own != 0 || epoch_owner(shown) == node->settings.self ? own : shown;
}

static bool take_leader_request(struct intake *intake)
{
    struct member *node = intake->node;
    struct member_session *session = intake->session;
    if ((intake->request.flags & REQUEST_RESUME) != 0 && session->refusing) {
        if (session->forwarded > 0 || session_has_pending(session))
            return false;
        session->refusing = false;
    }
    enum reply_status fault = check_request(intake);
    if (fault == REPLY_OK && intake->request.kind == REQUEST_TRIM &&
        replica_may_serve(&node->replica))
        disk_ask_trim(node, intake->request.argument);
    uint64_t epoch = fault == REPLY_OK ? choose_epoch(intake) : 0;
    if (epoch != 0 && epoch_owner(epoch) != node->settings.self)
        return tunnel_forward(node, session, epoch, intake->request, intake->payload);

    if (session->forwarded > 0 || session->pending_tail - session->pending_head == SESSION_PENDING)
        return false;
    if (fault != REPLY_OK)
        return intake_answer_in_turn(intake, fault, node->settings.max_entry_bytes);
    return epoch == 0 ? intake_answer_in_turn(intake, REPLY_RETRY, 0) : take_as_leader(intake);
}

static void answer_status(struct intake *intake)
{
    struct status_report report;
    status_fill(intake->node, &report);
    session_reply(intake->session, &(struct reply){.length = sizeof report, .kind = REPLY_STATUS},
                  &report);
}

static void answer_recover(struct intake *intake)
{
    int best = NO_MEMBER;
    enum reply_status status = recovery_request(intake->node, intake->request.argument == 1, &best);
    struct reply reply = {.kind = REPLY_RECOVER, .status = status, .value = (uint64_t)best};
    session_reply(intake->session, &reply, NULL);
}

static void answer_fault(struct intake *intake)
{
    const struct member_host *host = &intake->node->host;
    const struct request *request = &intake->request;
    bool planned = host->plan_fault != NULL && request->count <= INJECT_ISOLATE &&
                   host->plan_fault(host->context, request->count, request->argument);
    struct reply reply = {.kind = REPLY_FAULT, .status = planned ? REPLY_OK : REPLY_INVALID};
    session_reply(intake->session, &reply, NULL);
}

/* Before it has any effect, and once, however long it stays in the queue. */
static void note_request(const struct intake *intake, uint64_t end)
{
    const struct member_host *host = &intake->node->host;
    struct member_session *session = intake->session;
    uint16_t kind = intake->request.kind;
    bool is_grave = kind == REQUEST_TRIM || kind == REQUEST_ADD_MEMBER ||
                    kind == REQUEST_REMOVE_MEMBER || kind == REQUEST_RECOVER;
    if (!is_grave || session->page == NULL || session->noted == end || host->note_request == NULL)
        return;
    session->noted = end;
    host->note_request(host->context, session->client, &intake->request, intake->payload);
}

/* False if the request has to stay in the queue for now. */
static bool take_request(struct intake *intake)
{
    bool local = intake->session->page != NULL;
    switch (local ? intake->request.kind : REQUEST_APPEND) {
    case REQUEST_READ:
        reads_begin(intake->node, intake->session, &intake->request, intake->payload);
        return true;
    case REQUEST_STATUS:
        answer_status(intake);
        return true;
    case REQUEST_BACKUP:
        backup_begin(intake->node, intake->session, &intake->request, intake->payload);
        return true;
    case REQUEST_VERIFY:
        verify_begin(intake->node, intake->session);
        return true;
    case REQUEST_RECOVER:
        answer_recover(intake);
        return true;
    case REQUEST_FAULT:
        answer_fault(intake);
        return true;
    default:
        return take_leader_request(intake);
    }
}

bool requests_take(struct member *node, struct member_session *session)
{
    struct queue *queue = &session->requests;
    /* The latest sender is the likeliest next one. For idle sessions it would only cost. */
    if (session->origin == node->latest_sender)
        queue_prefetch(queue, 0);
    uint64_t waiting = queue_waiting(queue);
    uint64_t start = queue->position;
    session->seen = start + waiting;
    if (waiting == 0)
        return false;
    if (waiting > queue->ring.size)
        session->broken = "its request queue is garbled";

    node->latest_sender = session->origin;
    queue_prefetch(queue, sizeof(struct request));
    struct intake intake = {.node = node, .session = session};
    /* Searching the table of producers uses up the share too: a byte for each step. */
    const uint64_t *steps = &node->replica.log.producers.steps;
    uint64_t share_end = start + *steps + SHARE_BYTES;
    while (session->broken == NULL && session->seen - queue->position >= sizeof intake.request &&
           queue->position + *steps < share_end) {
        ring_read(&queue->ring, queue->position, &intake.request, sizeof intake.request);
        uint64_t size = sizeof intake.request + align8(intake.request.length);
        if (size > queue->ring.size)
            session->broken = "a request is longer than its queue";
        if (size > session->seen - queue->position)
            break;
        intake.payload = ring_slice(&queue->ring, queue->position + sizeof intake.request,
                                    intake.request.length);
        if (intake.request.kind != REQUEST_APPEND)
            note_request(&intake, queue->position + size);
        if (!take_request(&intake))
            break;
        queue->position += size;
    }
    if (queue->position == start)
        return false;
    queue_release(queue);
    return true;
}
