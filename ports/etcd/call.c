#include "ports/etcd/call.h"

#include <stdio.h>
#include <stdlib.h>

#include "ports/etcd/decode.h"
#include "ports/etcd/outlook.h"

/* With what the libraries keep for it. */
#define CALL_BYTES KIB

static struct {
    LIST_HEAD(, call) attached;
    LIST_HEAD(, call) timed;
    size_t count;
    bool is_tight; /* for some call, since the latest tick */
} calls;

void call_hold(struct call *call)
{
    call->references++;
}

void call_release(struct call *call)
{
    if (--call->references > 0)
        return;
    task_cancel(&call->task);
    arena_clear(&call->arena);
    *call->arena.account -= CALL_BYTES;
    free(call);
}

/* Its method has a reference from its opening until it has been stopped. */
static void tend(void *context)
{
    struct call *call = context;
    bool has_state = call->state != NULL;
    if (!call->has_ended) {
        if (has_state && call->method->resume != NULL)
            call->method->resume(call);
    } else if (!call->is_stopped) {
        call->is_stopped = true;
        if (has_state && call->method->stop != NULL)
            call->method->stop(call);
        call_release(call);
    }
}

static void wake_transport(struct call *call)
{
    if (call->client != NULL)
        call->transport->wake(call);
}

static void stop_alarm(struct call *call)
{
    if (call->on_alarm != NULL)
        LIST_REMOVE(call, timed_siblings);
    call->on_alarm = NULL;
}

/* Any code but these would tell the client that nothing was done. */
static struct status after_change(struct call *call, struct status status)
{
    static const char preface[] = "baton: the change was made, but its results cannot be given: ";
    if (status.code == STATUS_OK || status.code == STATUS_UNAVAILABLE)
        return status;
    size_t capacity = sizeof preface + strlen(status.text);
    char *text = arena_take(&call->arena, capacity);
    (void)snprintf(text, capacity, "%s%s", preface, status.text);
    return FAILURE(UNKNOWN, text);
}

void call_finish(struct call *call, struct status status)
{
    if (call->has_ended)
        return;
    call->has_ended = true;
    call->status = call->is_applied ? after_change(call, status) : status;
    stop_alarm(call);
    task_plan(&call->task);
    wake_transport(call);
}

bool call_fails(struct call *call, struct status status)
{
    if (status.code != STATUS_OK)
        call_finish(call, status);
    return status.code != STATUS_OK;
}

static bool allows(struct call *call, const struct request *request)
{
    if (call->identity != NULL && gate_allows(&call->identity->caller, request))
        return true;
    call_finish(call, FAILURE_DENIED);
    return false;
}

bool call_may(struct call *call, enum request_kind kind)
{
    return allows(call, &(struct request){.kind = (uint8_t)kind});
}

static bool is_spent(const size_t *account)
{
    calls.is_tight |= memory_is_tight(account);
    return memory_is_spent(account);
}

bool call_is_overdrawn(struct call *call)
{
    if (call->arena.bytes > ETCD_MAX_RESPONSE_BYTES)
        call_finish(call, FAILURE_HUGE_RESPONSE);
    else if (is_spent(call->arena.account))
        call_finish(call, FAILURE_BUSY);
    return call->has_ended;
}

static struct status identify(struct call *call, const char *token)
{
    struct client *client = call->client;
    struct identity *identity = NULL;
    struct status status = client_identify(client, token, &identity);
    if (status.code != STATUS_OK)
        return status;
    call->identity = identity;
    call->rights = caller_rights(&identity->caller);
    client->bearer_calls += identity == &client->bearer;
    return call_may(call, call->method->needs) ? SUCCESS : FAILURE_DENIED;
}

static struct status admit(struct call *call, const struct call_opening *opening)
{
    const struct method *method = call->method;
    if (opening->is_from_browser)
        return FAILURE_BROWSER;
    if (method == NULL)
        return FAILURE(UNIMPLEMENTED, "baton: there is no such call in version 3 of etcd's API");
    if (method->refusal != NULL)
        return FAILURE(UNIMPLEMENTED, method->refusal);
    struct status status = method->needs != 0 ? identify(call, opening->token) : SUCCESS;
    bool is_anonymous = *opening->token == '\0' && !call->client->has_certificate;
    if (status.code != STATUS_OK && !(method->serves_strangers && is_anonymous))
        return status;
    if (call->identity != NULL
            ? is_spent(memory_account(call->rights.user))
            : call->client->net->stranger && call->client->calls > ETCD_MAX_STRANGER_CALLS)
        return FAILURE_BUSY;
    return call->needs_leader && outlook_is_leaderless() ? FAILURE_NO_LEADER : SUCCESS;
}

struct call *call_open(struct client *client, const struct call_opening *opening,
                       const struct transport *transport, void *stream)
{
    struct call *call = malloc(sizeof *call);
    if (call == NULL)
        abort();
    *call = (struct call){
        .method = opening->method,
        .transport = transport,
        .stream = stream,
        .client = client,
        .needs_leader = opening->needs_leader,
        .references = 2,
        .task = {tend, call, TASK_OF_STRANGER},
    };
    LIST_INSERT_HEAD(&calls.attached, call, siblings);
    calls.count++;
    client->calls++;
    (void)call_fails(call, admit(call, opening));
    size_t *account = call->identity != NULL ? memory_account(call->rights.user) : &memory_of_port;
    call->arena.account = call->input.total = call->output.total = account;
    *account += CALL_BYTES;
    call->task.whose = call_whose(call);
    return call;
}

void call_detach(struct call *call)
{
    struct client *client = call->client;
    calls.count--;
    client->calls--;
    client->bearer_calls -= call->identity == &client->bearer;
    call->client = NULL;
    call->identity = NULL;
    LIST_REMOVE(call, siblings);
    buffer_clear(&call->input);
    buffer_clear(&call->output);
    call_finish(call, FAILURE_STOPPED);
    call_release(call);
}

unsigned call_whose(const struct call *call)
{
    return call->identity != NULL ? TASK_OF_USER(call->rights.user) : TASK_OF_STRANGER;
}

size_t call_message_limit(const struct call *call)
{
    return call->identity != NULL ? ETCD_MAX_MESSAGE_BYTES : ETCD_STRANGER_MESSAGE_BYTES;
}

static size_t bytes_in_transit(const struct call *call)
{
    return call->input.length + call->output.length;
}

static void note_progress(struct call *call, size_t length)
{
    call->moved_bytes += length;
    if (call->moved_bytes < ETCD_PACE_BYTES && bytes_in_transit(call) > 0)
        return;
    call->moved_bytes = 0;
    call->moved_ms = turn_now_ms();
}

void call_add_input(struct call *call, const void *bytes, size_t length)
{
    if (length == 0 || call_is_overdrawn(call))
        return;
    note_progress(call, length);
    memcpy(memory_extend(&call->input, length), bytes, length);
}

/* A failure's text must outlast the request. */
static void take_from_stream(struct call *call, const uint8_t *bytes, size_t length)
{
    struct arena arena = {.account = call->arena.account};
    ProtobufCMessage *request = NULL;
    struct status status = decode(call->method->request, bytes, length, &arena, &request);
    if (status.code == STATUS_OK)
        call->method->take(call, request);
    else
        call_finish(call, (struct status){status.code, arena_copy(&call->arena, status.text,
                                                                  strlen(status.text) + 1)});
    arena_clear(&arena);
}

void call_take(struct call *call, const uint8_t *bytes, size_t length)
{
    ProtobufCMessage *request = NULL;
    bool is_first = !call->has_request;
    call->has_request = true;
    if (call->client->is_revoked)
        call_finish(call, FAILURE_BAD_TOKEN);
    else if (call->method->takes_stream)
        take_from_stream(call, bytes, length);
    else if (!is_first)
        call_finish(call, FAILURE(INTERNAL, "baton: this call takes only one request"));
    else if (!call_fails(call,
                         decode(call->method->request, bytes, length, &call->arena, &request)))
        call->method->take(call, request);
}

/* A stream that has had no request has nothing to give. */
void call_end_input(struct call *call)
{
    if (call->has_ended || call->has_all_input)
        return;
    call->has_all_input = true;
    if (!call->has_request)
        call_finish(call, call->method->takes_stream
                              ? SUCCESS
                              : FAILURE(INTERNAL, "baton: the call has no request"));
    else if (call->method->takes_stream)
        task_plan(&call->task);
}

void call_pause(struct call *call, bool is_paused)
{
    bool resumes = call->is_paused && !is_paused;
    call->is_paused = is_paused;
    if (resumes)
        wake_transport(call);
}

void call_send(struct call *call, const ProtobufCMessage *message)
{
    if (!call->has_ended && call->client->is_revoked)
        call_finish(call, call->changes > 0 ? FAILURE_TIMEOUT : FAILURE_BAD_TOKEN);
    if (call->has_ended || (call->changes == 0 && call_is_overdrawn(call)))
        return;
    note_progress(call, 0);
    call->transport->encode(call, message);
    call->transport->wake(call);
}

void call_respond(struct call *call, const ProtobufCMessage *message)
{
    call_send(call, message);
    call_finish(call, SUCCESS);
}

bool call_is_being_read(struct call *call)
{
    bool is_read = call->output.length < ETCD_STREAM_OUTPUT_BYTES;
    call->awaits_room |= !is_read;
    return is_read && !call->has_ended;
}

bool call_has_room(struct call *call)
{
    bool is_tight = memory_is_tight(call->arena.account);
    calls.is_tight |= is_tight;
    call->awaits_room |= is_tight;
    return call_is_being_read(call) && !is_tight;
}

void call_resume_soon(struct call *call)
{
    task_plan(&call->task);
}

static void offer_room(struct call *call)
{
    if (!call->awaits_room || call->output.length > ETCD_STREAM_OUTPUT_BYTES / 2)
        return;
    call->awaits_room = false;
    task_plan(&call->task);
}

void call_consume_output(struct call *call, size_t length)
{
    buffer_consume(&call->output, length);
    buffer_shrink(&call->output);
    note_progress(call, length);
    offer_room(call);
}

void call_after(struct call *call, uint64_t delay_ms, void (*on_alarm)(struct call *call))
{
    if (call->has_ended)
        return;
    stop_alarm(call);
    call->alarm_ms = turn_now_ms() + delay_ms;
    call->on_alarm = on_alarm;
    LIST_INSERT_HEAD(&calls.timed, call, timed_siblings);
}

/* An alarm concerns no other call. */
static void ring_alarms(void)
{
    struct call *next = LIST_FIRST(&calls.timed);
    while (next != NULL) {
        struct call *call = next;
        next = LIST_NEXT(call, timed_siblings);
        void (*on_alarm)(struct call *) = call->on_alarm;
        if (call->alarm_ms > turn_now_ms())
            continue;
        stop_alarm(call);
        on_alarm(call);
    }
}

static void cut_if_stalled(struct call *call)
{
    if (call->is_cut || bytes_in_transit(call) == 0 ||
        turn_now_ms() < call->moved_ms + ETCD_STALL_MS)
        return;
    call->is_cut = call->output.length > 0;
    buffer_clear(&call->input);
    buffer_clear(&call->output);
    call_finish(call, FAILURE(RESOURCE_EXHAUSTED,
                              "baton: the member is short of memory, and this call has stalled"));
    wake_transport(call);
}

size_t calls_count(void)
{
    return calls.count;
}

void calls_tick(void)
{
    ring_alarms();
    bool is_leaderless = outlook_is_leaderless();
    if (!calls.is_tight && !is_leaderless)
        return;
    calls.is_tight = false;
    struct call *call = NULL;
    LIST_FOREACH(call, &calls.attached, siblings)
    {
        if (is_leaderless && call->needs_leader)
            call_finish(call, call->changes > 0 ? FAILURE_LEADER_LOST : FAILURE_NO_LEADER);
        bool is_tight = memory_is_tight(call->arena.account);
        calls.is_tight |= is_tight;
        if (is_tight)
            cut_if_stalled(call);
        else
            offer_room(call);
    }
}

void calls_finish_all(struct status status)
{
    struct call *call = NULL;
    LIST_FOREACH(call, &calls.attached, siblings)
    call_finish(call, status);
}
