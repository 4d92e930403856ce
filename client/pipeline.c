#include "client/pipeline.h"

#include <stdlib.h>
#include <sys/random.h>

#include "common/invariant.h"

int pipeline_init(struct pipeline *pipeline, struct error *error)
{
    *pipeline = (struct pipeline){
        .slots = calloc(PIPELINE_SLOTS, sizeof(struct slot)),
        .held = {malloc(SESSION_QUEUE_BYTES), SESSION_QUEUE_BYTES},
    };
    if (pipeline->slots == NULL || pipeline->held.bytes == NULL)
        return error_set(error, "out of memory");
    while (pipeline->producer == 0) {
        if (getrandom(&pipeline->producer, sizeof pipeline->producer, 0) < 0)
            return error_system(error, "cannot draw a producer id");
    }
    return 0;
}

void pipeline_free(struct pipeline *pipeline)
{
    free(pipeline->slots);
    free(pipeline->held.bytes);
}

bool pipeline_can_write(const struct pipeline *pipeline, struct link *link, uint64_t bytes)
{
    struct queue *queue = &link->requests;
    if (pipeline_awaits_answers(pipeline)) {
        uint64_t oldest = pipeline_slot(pipeline, pipeline->answered)->queued_at;
        if (queue->position + bytes - oldest > queue->ring.size)
            return false;
    }
    return queue_has_room(queue, bytes);
}

/* An append's argument is a committed index, and may move until an attempt could be in the log. */
static inline bool argument_may_move(const struct slot *slot)
{
    return slot->kind == REQUEST_APPEND && !slot->maybe_done &&
           (slot->flags & REQUEST_IF_LAST) == 0;
}

static inline void write_frame(struct pipeline *pipeline, struct link *link, struct slot *slot,
                               struct slice payload)
{
    if (argument_may_move(slot))
        slot->value =
            max_u64(slot->value, atomic_load_explicit(&link->page->commit, memory_order_relaxed));
    struct request request = {
        .length = slot->length,
        .kind = slot->kind,
        .flags = (uint16_t)(slot->flags | (link->needs_resume ? REQUEST_RESUME : 0)),
        .producer = pipeline->producer,
        .sequence = slot->sequence,
        .argument = slot->value,
        .if_epoch = slot->epoch,
        .count = slot->kind == REQUEST_APPEND ? (uint32_t)(pipeline->sent - pipeline->settled) : 0,
    };
    slot->queued_at = link->requests.position;
    queue_put(&link->requests, &request, sizeof request);
    queue_put_slice(&link->requests, payload);
    link->needs_resume = false;
    pipeline->sent++;
}

static void hold_again(struct pipeline *pipeline, const struct link *link, const struct slot *slot)
{
    uint64_t payload_at = slot->queued_at + sizeof(struct request);
    ring_write_slice(&pipeline->held, slot->held_at,
                     ring_slice(&link->requests.ring, payload_at, slot->length));
}

/* No refusal speaks for an earlier attempt that got no answer. */
static void fail(struct slot *slot, enum baton_code code, struct failure failure)
{
    slot->code = slot->kind == REQUEST_APPEND && slot->maybe_done ? BATON_OUTCOME_UNKNOWN : code;
    slot->failure = failure;
}

/* Settles all that is left, but for a last request that is safe to retry. */
static void fail_remaining_appends(struct pipeline *pipeline)
{
    for (; !pipeline_is_settled(pipeline); pipeline->settled++) {
        struct slot *slot = pipeline_slot(pipeline, pipeline->settled);
        if (slot->code != BATON_AGAIN)
            continue;
        if (slot->kind != REQUEST_APPEND)
            break;
        fail(slot, BATON_NOT_APPENDED, (struct failure){CAUSE_NEIGHBOUR, NO_MEMBER});
    }
    pipeline->answered = pipeline->sent = pipeline->settled;
    pipeline->flushed = pipeline->submitted;
}

void pipeline_add(struct pipeline *pipeline, struct link *link, const struct request *request,
                  const void *payload, void *context)
{
    bool is_append = request->kind == REQUEST_APPEND;
    bool is_next = pipeline->sent == pipeline->submitted;
    struct slot *slot = pipeline_slot(pipeline, pipeline->submitted++);
    *slot = (struct slot){
        .context = context,
        .sequence = is_append ? ++pipeline->sequence : 0,
        .value = request->argument,
        .epoch = request->if_epoch,
        .held_at = pipeline->held_end,
        .length = request->length,
        .kind = request->kind,
        .flags = request->flags,
        .code = BATON_AGAIN,
        .entries = (uint16_t)request->count,
    };
    uint64_t bytes = request_bytes(slot->length);
    pipeline->held_end += bytes;

    /* The caller has yet to hear of a failure, and would not want this entry behind a gap. */
    if (is_append && pipeline->collected < pipeline->failed_end)
        fail_remaining_appends(pipeline);
    else if (is_next && link != NULL && !link->needs_resume &&
             pipeline_can_write(pipeline, link, bytes))
        write_frame(pipeline, link, slot, slice_of(payload, slot->length));
    else
        ring_write_slice(&pipeline->held, slot->held_at, slice_of(payload, slot->length));
}

void pipeline_flush(struct pipeline *pipeline, struct link *link, bool publish,
                    uint64_t deadline_ns)
{
    uint64_t first = pipeline->flushed;
    if (first < pipeline->sent && publish) {
        link_publish(link);
    } else if (first < pipeline->sent) {
        for (uint64_t number = first; number < pipeline->sent; number++)
            hold_again(pipeline, link, pipeline_slot(pipeline, number));
        link->requests.position = pipeline_slot(pipeline, first)->queued_at;
        pipeline->sent = first;
    }
    for (; pipeline->flushed < pipeline->submitted; pipeline->flushed++)
        pipeline_slot(pipeline, pipeline->flushed)->deadline_ns = deadline_ns;
}

void pipeline_send_held(struct pipeline *pipeline, struct link *link)
{
    if (pipeline->settled < pipeline->answered)
        return;
    uint64_t first = pipeline->sent;
    while (pipeline->sent < pipeline->submitted) {
        struct slot *slot = pipeline_slot(pipeline, pipeline->sent);
        if (!pipeline_can_write(pipeline, link, request_bytes(slot->length)))
            break;
        write_frame(pipeline, link, slot, ring_slice(&pipeline->held, slot->held_at, slot->length));
    }
    if (pipeline->sent > first)
        link_publish(link);
}

bool pipeline_awaits_only_plain_appends(const struct pipeline *pipeline)
{
    for (uint64_t number = pipeline->answered; number < pipeline->sent; number++) {
        const struct slot *slot = pipeline_slot(pipeline, number);
        if (slot->kind != REQUEST_APPEND || slot->epoch != 0 ||
            (slot->flags & REQUEST_IF_LAST) != 0)
            return false;
    }
    return true;
}

/* All answers after a setback are in. Only the oldest request can have had its final one. */
static void regroup(struct pipeline *pipeline)
{
    if (pipeline->settled < pipeline->answered &&
        pipeline_slot(pipeline, pipeline->settled)->code != BATON_AGAIN) {
        pipeline->failed_end = pipeline->settled + 1;
        fail_remaining_appends(pipeline);
    }
    pipeline->answered = pipeline->sent = pipeline->settled;
}

static void leave_in_doubt(struct slot *slot, struct failure doubt)
{
    if (!slot->maybe_done)
        slot->doubt = doubt;
    slot->maybe_done = true;
}

/* What a refusal of the oldest request means, or BATON_AGAIN if another attempt could succeed. */
static enum baton_code judge(const struct slot *slot, const struct reply *reply, enum cause *cause)
{
    *cause = CAUSE_REFUSED;
    switch (reply->status) {
    case REPLY_RETRY:
    case REPLY_UNKNOWN:
        return BATON_AGAIN;
    case REPLY_TOO_LARGE:
        return BATON_TOO_LARGE;
    case REPLY_UNAVAILABLE:
        return BATON_UNAVAILABLE;
    case REPLY_WRONG_EPOCH:
    case REPLY_WRONG_LAST:
        *cause = CAUSE_CONDITION;
        return reply->status == REPLY_WRONG_EPOCH ? BATON_WRONG_EPOCH : BATON_WRONG_LAST;
    case REPLY_FORGOTTEN:
        *cause = CAUSE_FORGOTTEN;
        return slot->maybe_done ? BATON_OUTCOME_UNKNOWN : BATON_AGAIN;
    default:
        return BATON_INVALID;
    }
}

/* Any answer but the oldest request's success. One that comes out of turn is asked for again. */
static void take_setback(struct pipeline *pipeline, struct link *link, const struct reply *reply)
{
    bool is_oldest = pipeline->answered == pipeline->settled;
    struct slot *slot = pipeline_slot(pipeline, pipeline->answered++);
    if (reply->status == REPLY_UNKNOWN || reply->status == REPLY_OK)
        leave_in_doubt(slot, (struct failure){CAUSE_LEADER_LOST, link->member});
    /* The old one is not kept, since a recovery can lower the commit. */
    if (argument_may_move(slot))
        slot->value = reply->status == REPLY_FORGOTTEN ? reply->value : 0;

    enum cause cause = CAUSE_REFUSED;
    enum baton_code code = is_oldest ? judge(slot, reply, &cause) : BATON_AGAIN;
    if (code == BATON_AGAIN) {
        hold_again(pipeline, link, slot);
    } else {
        fail(slot, code, (struct failure){cause, link->member});
        slot->value = reply->value;
        slot->epoch = code == BATON_WRONG_EPOCH ? reply->value : reply->epoch;
    }
    if (code != BATON_AGAIN && (slot->kind != REQUEST_APPEND || slot->code == BATON_TOO_LARGE))
        pipeline->settled++;
    else
        link->needs_resume = true;
}

static void take_successes(struct pipeline *pipeline, const struct reply *reply)
{
    uint64_t value = reply->value;
    for (uint64_t i = 0; i < reply->count; i++) {
        struct slot *slot = pipeline_slot(pipeline, pipeline->answered++);
        slot->code = BATON_OK;
        slot->value = value;
        slot->epoch = reply->epoch;
        value += slot->entries;
    }
    pipeline->settled = pipeline->answered;
}

bool pipeline_take_reply(struct pipeline *pipeline, struct link *link, const struct reply *reply)
{
    if (reply->count == 0 || reply->count > pipeline->sent - pipeline->answered ||
        reply->status == REPLY_TRIMMED || reply->status == REPLY_DAMAGED ||
        reply->status > REPLY_FORGOTTEN)
        return false;
    if (reply->status == REPLY_OK && pipeline->settled == pipeline->answered) {
        take_successes(pipeline, reply);
        return true;
    }
    for (uint64_t i = 0; i < reply->count; i++)
        take_setback(pipeline, link, reply);
    if (!pipeline_awaits_answers(pipeline))
        regroup(pipeline);
    return true;
}

void pipeline_lose(struct pipeline *pipeline, const struct link *link, struct failure failure)
{
    for (uint64_t number = pipeline->answered; number < pipeline->sent; number++)
        leave_in_doubt(pipeline_slot(pipeline, number), failure);
    pipeline_take_back(pipeline, link);
}

void pipeline_take_back(struct pipeline *pipeline, const struct link *link)
{
    while (pipeline_awaits_answers(pipeline))
        hold_again(pipeline, link, pipeline_slot(pipeline, pipeline->answered++));
    regroup(pipeline);
}

void pipeline_give_up(struct pipeline *pipeline, struct failure failure)
{
    assert(pipeline->sent == pipeline->settled && !pipeline_is_settled(pipeline));
    struct slot *slot = pipeline_slot(pipeline, pipeline->settled);
    if (slot->kind == REQUEST_APPEND) {
        fail(slot, BATON_NOT_APPENDED, failure);
        pipeline->failed_end = pipeline->settled + 1;
    } else if (slot->maybe_done && slot->kind != REQUEST_BARRIER) {
        fail(slot, BATON_OUTCOME_UNKNOWN, failure);
    } else {
        fail(slot, failure_code(failure), failure);
    }
    fail_remaining_appends(pipeline);
}

struct slot pipeline_pop(struct pipeline *pipeline)
{
    assert(pipeline_is_settled(pipeline) && pipeline->collected < pipeline->submitted);
    uint64_t newest = pipeline->submitted - 1;
    pipeline->settled = pipeline->answered = pipeline->sent = newest;
    pipeline->flushed = pipeline->submitted = newest;
    if (pipeline->failed_end > newest)
        pipeline->failed_end = 0;
    return *pipeline_slot(pipeline, newest);
}
