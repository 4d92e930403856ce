#include "ports/redis/writes.h"

#include <stdlib.h>

#include "common/wire/kv_encode.h"
#include "ports/redis/views.h"

/* With `~`, an append trims only in steps of this many entries. */
#define APPROXIMATE_STEP 100

/* Enough for REDIS_MAX_IN_FLIGHT_BYTES of empty entries, and every connection's trim and task. */
#define WRITES_SLOTS 65536

static struct {
    struct upstream upstream;
    size_t bytes; /* of memory, for all in flight */
    struct operation *slots[WRITES_SLOTS];
} writes;

struct write {
    struct operation operation;
    struct connection *connection;
    /* Also called once the connection has closed, when what it writes is dropped. */
    void (*answer)(struct connection *connection, const struct operation *operation);
    struct trim_rule trim;
    void (*done)(struct connection *connection, const struct reply *outcome); /* for an EXEC */
    struct known_commit arrived_after;
    enum date_scope scope; /* of the date in its latest attempt */
    bool names_id;
    bool has_since;
    uint8_t payload[];
};

/* A leader that is only slow, or has a full disk, would be no better through another member. */
static bool found_no_way(const struct operation *operation)
{
    enum cause cause = operation->failure.cause;
    return operation->outcome.status != REPLY_OK &&
           (cause == CAUSE_NO_LEADER || (cause == CAUSE_NO_ANSWER && operation->maybe_done &&
                                         operation->doubt.cause == CAUSE_LEADER_LOST));
}

static void on_settled(struct operation *operation)
{
    struct write *write = (struct write *)operation;
    struct connection *connection = write->connection;
    /* A client of this port is told of no refusal that an earlier attempt may have got past. */
    if (operation->maybe_done && operation->outcome.status != REPLY_OK)
        operation->outcome.status = REPLY_UNKNOWN;
    connection->is_stranded |= found_no_way(operation);
    write->answer(connection, operation);
    connection->writing.in_flight--;
    connection->writing.bytes -= operation->request.length;
    writes.bytes -= sizeof *write + operation->request.length;
    free(write);
    connection_wake(connection);
    connection_release(connection);
}

static void redate(struct operation *operation)
{
    struct write *write = (struct write *)operation;
    if (write->has_since)
        return;
    struct known_commit date = write->arrived_after;
    write->scope = dates_raise(write->connection, operation->request.producer, &date);
    operation->request.append.since = date.index;
    operation->request.append.since_epoch = date.epoch;
}

void writes_init(const struct upstream_host *host)
{
    struct upstream_user user = {
        .slots = writes.slots, .slot_count = WRITES_SLOTS, .redate = redate, .settled = on_settled};
    upstream_init(&writes.upstream, host, user);
}

void writes_close(void)
{
    upstream_close(&writes.upstream);
}

/*
 * NULL without memory, or if the client may not ask that, which its command should have found. No
 * reply may be skipped, so either ends the connection.
 */
static struct write *submit(struct connection *connection, struct request request,
                            void (*answer)(struct connection *, const struct operation *))
{
    struct session *session = &writes.upstream.session;
    size_t bytes = sizeof(struct write) + request.length;
    struct rights rights = caller_rights(&connection->caller);
    request.user = rights.user;
    request.origin = origin_with_mark(rights.mark);
    bool may_go = gate_allows(&connection->caller, &request) &&
                  pipeline_fits(&session->pipeline, request.length);
    struct write *write = may_go ? malloc(bytes) : NULL;
    if (write == NULL) {
        connection_close(connection);
        return NULL;
    }
    *write = (struct write){
        .operation = {.request = request, .payload = write->payload, .entries = 1},
        .connection = connection,
        .answer = answer,
    };
    connection->references++;
    connection->writing.in_flight++;
    connection->writing.bytes += request.length;
    writes.bytes += bytes;
    session_submit(session, &write->operation);
    return write;
}

static uint64_t required_last(const struct append_options *options)
{
    return append_has(options, REQUEST_IF_LAST) ? options->request.append.if_last : 0;
}

static bool may_follow(const struct writing *writing, const struct append_options *options)
{
    bool opaque = append_has(options, REQUEST_OPAQUE_ID);
    if (writing->in_flight == 0)
        return true;
    /* The member keeps the order within each of the two kinds, but not between them. */
    if (writing->opaque != opaque)
        return false;
    /*
     * A refusal does not keep out the IDMP appends behind it. They must not be able to make its
     * condition true, or a retry would get it in after them.
     */
    if (opaque)
        return required_last(options) >= writing->if_last;
    /* Each refusal costs every connection a round trip, so pipelining conditions is earned. */
    return !append_is_conditional(&options->request) ||
           writing->conditional <= writing->conditions_met;
}

bool writes_have_room(struct connection *connection, const struct append_options *options)
{
    const struct writing *writing = &connection->writing;
    if (!may_follow(writing, options))
        return false;
    if (writing->in_flight >= REDIS_MAX_CONNECTION_IN_FLIGHT || writing->bytes >= MAX_ENTRY_BYTES)
        return false;
    if (writes.bytes < REDIS_MAX_IN_FLIGHT_BYTES &&
        (writing->admitted || TAILQ_EMPTY(connections_awaiting(AWAITS_ROOM))))
        return true;
    if (connection->awaits == AWAITS_NOTHING)
        connection_await(connection, AWAITS_ROOM);
    return false;
}

void writes_send(void)
{
    upstream_send(&writes.upstream);
    while (writes.bytes < REDIS_MAX_IN_FLIGHT_BYTES / 2 &&
           !TAILQ_EMPTY(connections_awaiting(AWAITS_ROOM))) {
        struct connection *connection = TAILQ_FIRST(connections_awaiting(AWAITS_ROOM));
        connection_stop_waiting(connection);
        connection->writing.admitted = true;
        connection_wake(connection);
    }
}

static void trim_as_wanted(struct connection *connection);

/* The append has been acknowledged, so a failure here is left for the next one to make good. */
static void after_trimming(struct connection *connection, const struct operation *operation)
{
    struct writing *writing = &connection->writing;
    writing->trimming = false;
    if (operation->outcome.status != REPLY_OK)
        writing->trim_wanted = writing->trim_sent = 0;
    trim_as_wanted(connection);
}

/* One trim at a time, which stands for all that pipelined appends have asked for meanwhile. */
static void trim_as_wanted(struct connection *connection)
{
    struct writing *writing = &connection->writing;
    if (writing->trimming || writing->trim_wanted <= max_u64(writing->trim_sent, 1))
        return;
    writing->trimming = true;
    writing->trim_sent = writing->trim_wanted;
    struct request request = {.kind = REQUEST_TRIM, .trim.oldest_index = writing->trim_wanted};
    writes_ask(connection, request, NULL, after_trimming);
}

uint64_t writes_trim_after(struct connection *connection, const struct trim_rule *rule,
                           uint64_t last, struct lineage lineage)
{
    struct writing *writing = &connection->writing;
    uint64_t oldest = trim_rule_oldest(rule, last, lineage);
    if (rule->approximate)
        oldest -= oldest % APPROXIMATE_STEP;
    if (writing->trim_era != lineage.era)
        writing->trim_wanted = writing->trim_sent = 0;
    writing->trim_era = lineage.era;
    writing->trim_wanted = max_u64(writing->trim_wanted, oldest);
    trim_as_wanted(connection);
    return oldest;
}

static void write_refusal(const struct write *write, const struct reply *outcome)
{
    struct resp *out = &write->connection->out;
    uint64_t if_last = write->operation.request.append.if_last;
    if (write->operation.failure.cause == CAUSE_FORGOTTEN)
        resp_error(out, "UNCERTAIN outcome unknown: the entry may be in the log among those that "
                        "the leader does not remember, so look before sending it again");
    else if (outcome->status == REPLY_UNKNOWN)
        resp_error(out, "UNCERTAIN outcome unknown: the leader was lost or did not answer in time, "
                        "and the entry may be in the log");
    else if (outcome->status == REPLY_RETRY)
        resp_error(out, NOT_APPENDED_WITHOUT_QUORUM_ERROR);
    else if (outcome->status == REPLY_FORKED)
        resp_error(out, FORKED_ERROR);
    else if (outcome->status == REPLY_DENIED)
        resp_error(out, "NOPERM not appended: this user has been removed");
    else if (outcome->status == REPLY_WRONG_EPOCH)
        resp_error(out, "WRONGEPOCH not appended: the epoch is %" PRIu64, outcome->value);
    else if (outcome->status == REPLY_FENCED)
        resp_error(out, "NOTHOLDER not appended: the token does not hold the lock");
    else if (outcome->status == REPLY_REFUSED && outcome->value == MACHINE_OLD_LEVEL)
        resp_error(out, "ERR not appended: IFLOCK needs every member to run this release");
    else if (outcome->status != REPLY_WRONG_LAST)
        resp_error(out, "ERR not appended: the leader found the request invalid or too large");
    else if (write->names_id && outcome->value > if_last)
        resp_error(out, ID_TOO_SMALL_ERROR);
    else if (write->names_id && outcome->value == if_last)
        resp_error(out,
                   "ERR not appended: an id must end as the last one does, which is " ID_FORMAT,
                   outcome->value, outcome->era);
    else
        resp_error(out, "WRONGLAST not appended: the last id is " ID_FORMAT, outcome->value,
                   outcome->era);
}

static void settle_condition(struct writing *writing, bool met)
{
    writing->conditions_met = met ? writing->conditions_met + 1 : 0;
    if (--writing->conditional == 0)
        writing->if_last = 0;
}

static void learn_from_success(struct connection *connection, const struct write *write)
{
    const struct reply *outcome = &write->operation.outcome;
    struct known_commit commit = {.index = outcome->value, .epoch = (uint32_t)outcome->epoch};
    arrivals_learn(redis_host.arrivals, commit);
    if ((write->operation.request.flags & REQUEST_OPAQUE_ID) != 0) {
        dates_learn(connection, write->operation.request.producer, write->scope, outcome);
        arrivals_hurry(redis_host.arrivals);
    }
    views_hear_of(outcome->value + write->operation.entries - 1, outcome->lineage);
}

static void answer_append(struct connection *connection, const struct operation *operation)
{
    const struct write *write = (const struct write *)operation;
    const struct reply *outcome = &operation->outcome;
    if (append_is_conditional(&write->operation.request))
        settle_condition(&connection->writing, outcome->status == REPLY_OK);
    if (outcome->status == REPLY_OK)
        learn_from_success(connection, write);
    else
        write_refusal(write, outcome);
    if (write->done != NULL) {
        write->done(connection, outcome);
    } else if (outcome->status == REPLY_OK) {
        resp_id(&connection->out, outcome->value, outcome->era);
        if (write->trim.kind != TRIM_NONE)
            writes_trim_after(connection, &write->trim, outcome->value, outcome->lineage);
    }
}

static size_t fence_bytes(const struct append_options *options)
{
    bool is_fenced = append_has(options, REQUEST_IF_LOCK);
    return is_fenced ? sizeof(struct lock_fence) + align8(options->lock.length) : 0;
}

/* The caller fills in the payload behind any fence. It is not sent before the end of the turn. */
static struct write *submit_append(struct connection *connection,
                                   const struct append_options *options, unsigned flags,
                                   size_t length)
{
    struct request request = options->request;
    request.length = (uint32_t)(fence_bytes(options) + length);
    request.flags |= (uint16_t)flags;
    struct writing *writing = &connection->writing;
    writing->opaque = append_has(options, REQUEST_OPAQUE_ID);
    writing->conditional += append_is_conditional(&request);
    writing->if_last = max_u64(writing->if_last, required_last(options));
    struct write *write = submit(connection, request, answer_append);
    if (write != NULL) {
        write->has_since = options->has_since;
        write->arrived_after = connection->input_after;
        write->trim = options->trim;
        write->names_id = options->names_id;
        if (append_has(options, REQUEST_IF_LOCK))
            kv_encode_fence(write->payload,
                            (struct kv_span){options->lock.bytes, options->lock.length},
                            options->token);
    }
    return write;
}

static unsigned request_flags(uint32_t entry_flags)
{
    return (entry_flags & ENTRY_FIELDS) != 0 ? REQUEST_FIELDS : 0;
}

void writes_append(struct connection *connection, const struct append *append)
{
    struct write *write =
        submit_append(connection, &append->options, request_flags(entry_flags(append->fields)),
                      entry_length(append->fields));
    if (write != NULL)
        entry_encode(append->fields, write->payload + fence_bytes(&append->options));
}

void writes_append_all(struct connection *connection, const struct append_options *options,
                       struct word items, size_t count,
                       void (*done)(struct connection *connection, const struct reply *outcome))
{
    unsigned flags = REQUEST_BATCH;
    /* Alone it needs no batch, so it can have an IDMP id and the full size. */
    if (count == 1) {
        struct batch_item item;
        memcpy(&item, items.bytes, sizeof item);
        items = (struct word){items.bytes + sizeof item, item.length};
        flags = request_flags(item.flags);
    }
    struct write *write = submit_append(connection, options, flags, items.length);
    if (write == NULL)
        return;
    write->done = done;
    write->operation.entries = (uint16_t)count;
    memcpy(write->payload + fence_bytes(options), items.bytes, items.length);
}

void writes_ask(struct connection *connection, struct request request, const void *payload,
                void (*answer)(struct connection *connection, const struct operation *operation))
{
    struct write *write = submit(connection, request, answer);
    if (write == NULL)
        return;
    struct slice bytes = slice_of(payload, request.length);
    slice_copy(write->payload, bytes);
    audit_request(&connection->caller, &connection->trims, &request, bytes);
}

void writes_answer(struct connection *connection, const struct reply *outcome, uint64_t number)
{
    struct resp *out = &connection->out;
    if (outcome->status == REPLY_OK)
        resp_integer(out, number);
    else if (outcome->status == REPLY_UNKNOWN)
        resp_error(out, "UNCERTAIN outcome unknown: the leader was lost or did not answer in time");
    else if (outcome->status == REPLY_RETRY)
        resp_error(out, "NOQUORUM not done: this member found no leader to take it in time");
    else if (outcome->status == REPLY_FORKED)
        resp_error(out, FORKED_ERROR);
    else if (outcome->status == REPLY_DENIED)
        resp_error(out, "NOPERM not done: this user has been removed");
    else if (outcome->status == REPLY_UNAVAILABLE)
        resp_error(out, "UNAVAILABLE that member is down or behind, or did not take over in time");
    else
        resp_error(out, "ERR not done: the leader found the request invalid");
    task_end(connection);
}
