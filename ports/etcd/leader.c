#include "ports/etcd/leader.h"

#include "kv/store.h"
#include "ports/audit.h"
#include "ports/etcd/outlook.h"

#define SLOTS ETCD_MAX_IN_FLIGHT

/* Answers come in order, so reads and renewals have a queue that no sync to disk holds up. */
struct line {
    struct upstream upstream;
    struct task send;
    uint32_t held[MAX_USERS + 1];
    struct operation *slots[SLOTS];
};

static struct line commands, questions;
static bool is_closed;

struct ask {
    struct operation operation;
    struct call *call;
    leader_done *done;
    uint32_t *held;
};

static struct status failure_of(const struct operation *operation)
{
    const struct reply *outcome = &operation->outcome;
    switch (outcome->status) {
    case REPLY_RETRY:
        return is_closed ? FAILURE_STOPPED : FAILURE_TIMEOUT;
    case REPLY_UNKNOWN:
        return operation->doubt.cause == CAUSE_LEADER_LOST ? FAILURE_LEADER_LOST : FAILURE_TIMEOUT;
    case REPLY_DENIED:
        return FAILURE_BAD_TOKEN;
    case REPLY_FORKED:
        return FAILURE_FORKED;
    case REPLY_TOO_LARGE:
        return FAILURE_TOO_LARGE;
    case REPLY_UNAVAILABLE:
    case REPLY_INVALID:
        return operation->request.kind == REQUEST_TRANSFER
                   ? FAILURE_BAD_TRANSFEREE
                   : ETCD_FAILURE(UNAVAILABLE, "not capable");
    default:
        return outcome->value == MACHINE_OLD_LEVEL
                   ? FAILURE(UNAVAILABLE, "baton: keys need every member to run this release")
                   : FAILURE(UNAVAILABLE, "baton: the leader lacks the key store's snapshot");
    }
}

static bool gives_revision(const struct request *request)
{
    return request->kind == REQUEST_COMMAND ||
           (request->kind == REQUEST_KEYS && request->keys.question != KEYS_SYNC);
}

static void on_settled(struct operation *operation)
{
    struct ask *ask = (struct ask *)operation;
    --*ask->held;
    if (operation->outcome.status == REPLY_OK) {
        outlook_learn(operation->outcome.lineage,
                      gives_revision(&operation->request) ? leader_revision(operation) : 0);
        ask->done(ask->call, operation);
    } else {
        ask->call->changes -= operation->request.kind != REQUEST_KEYS && !operation->maybe_done;
        call_finish(ask->call, failure_of(operation));
    }
    call_release(ask->call);
    memory_give(ask, sizeof *ask);
}

static void submit(struct line *line, struct call *call, struct request request,
                   const void *payload, leader_done *done)
{
    struct session *session = &line->upstream.session;
    uint32_t *held = &line->held[call->rights.user];
    if (is_closed || *held >= SLOTS - pipeline_uncollected(&session->pipeline)) {
        call_finish(call, is_closed ? FAILURE_STOPPED : FAILURE_BUSY);
        return;
    }
    /* The member takes this session's word, so no method may be the only check. */
    if (!access_allows(call->rights, &request)) {
        call_finish(call, FAILURE_DENIED);
        return;
    }
    request.user = call->rights.user;
    request.origin = origin_with_mark(call->rights.mark);
    struct ask *ask = memory_take(sizeof *ask);
    *ask = (struct ask){{.request = request, .payload = payload, .entries = 1}, call, done, held};
    ++*held;
    call_hold(call);
    call->changes += line == &commands;
    session_submit(session, &ask->operation);
    task_plan(&line->send);
}

void leader_command(struct call *call, struct kv_span command, leader_done *done)
{
    if (!call_fails(call, status_of_code(kv_check(command.data, command.length))))
        submit(&commands, call,
               (struct request){.length = (uint32_t)command.length, .kind = REQUEST_COMMAND},
               command.data, done);
}

void leader_order(struct call *call, struct kv_order order, leader_done *done)
{
    leader_command(
        call, (struct kv_span){arena_copy(&call->arena, &order, sizeof order), sizeof order}, done);
}

void leader_question(struct call *call, enum keys_question question, int64_t lease,
                     leader_done *done)
{
    submit(&questions, call, (struct request){.kind = REQUEST_KEYS, .keys = {question, lease}},
           NULL, done);
}

void leader_transfer(struct call *call, int member, leader_done *done)
{
    struct request request = {.kind = REQUEST_TRANSFER, .transfer.member = (uint64_t)member};
    audit_request(&call->identity->caller, &(struct trim_tally){0}, &request, slice_of(NULL, 0));
    submit(&commands, call, request, NULL, done);
}

void leader_conclude(struct call *call, const struct operation *operation)
{
    Etcd__Header header = outlook_header(leader_revision(operation));
    Etcd__Done done = ETCD__DONE__INIT;
    done.header = &header;
    if (!leader_refused(call, operation))
        call_respond(call, &done.base);
}

static void send_line(void *line)
{
    if (!is_closed)
        upstream_send(&((struct line *)line)->upstream);
}

static void wake_commands(void)
{
    task_plan(&commands.send);
}

static void wake_questions(void)
{
    task_plan(&questions.send);
}

static void open_line(struct line *line, void (*wake)(void))
{
    line->send = (struct task){.run = send_line, .context = line};
    outlook_open_upstream(
        &line->upstream, wake,
        (struct upstream_user){.slots = line->slots, .slot_count = SLOTS, .settled = on_settled});
}

void leader_open(void)
{
    open_line(&commands, wake_commands);
    open_line(&questions, wake_questions);
    outlook_open(&questions.upstream);
}

void leader_close(void)
{
    is_closed = true;
    upstream_close(&commands.upstream);
    upstream_close(&questions.upstream);
}
