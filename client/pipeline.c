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

static inline void write_frame(struct pipeline *pipeline, struct link *link, struct slot *slot,
                               struct slice payload)
{
    struct request request = {
        .length = slot->length,
        .kind = slot->kind,
        .flags = (uint16_t)(slot->flags | (link->needs_resume ? REQUEST_RESUME : 0)),
        .producer = pipeline->producer,
        .sequence = slot->sequence,
        .argument = slot->value,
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

static void fail(struct slot *slot, enum baton_code code, struct failure failure)
{
    slot->code = code;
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
        .held_at = pipeline->held_end,
        .length = request->length,
        .kind = request->kind,
        .flags = request->flags,
        .code = BATON_AGAIN,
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

/*
 * All answers after a refusal are in. Sending again is right only if every one was a refusal:
 * otherwise an entry would land behind a possible gap, or behind one that was submitted later.
 */
static void regroup(struct pipeline *pipeline)
{
    for (uint64_t number = pipeline->settled; number < pipeline->answered; number++) {
        if (pipeline_slot(pipeline, number)->code != BATON_AGAIN) {
            pipeline->failed_end = pipeline->settled + 1;
            fail_remaining_appends(pipeline);
            return;
        }
    }
    pipeline->answered = pipeline->sent = pipeline->settled;
}

/* Only appends cannot be repeated safely. */
static void leave_in_doubt(struct slot *slot, struct failure failure)
{
    slot->maybe_done = true;
    if (slot->kind == REQUEST_APPEND)
        fail(slot, BATON_OUTCOME_UNKNOWN, failure);
}

static void take_refusal(struct pipeline *pipeline, struct link *link, struct slot *slot,
                         const struct reply *reply)
{
    struct failure refused = {CAUSE_REFUSED, link->member};
    switch (reply->status) {
    case REPLY_RETRY:
        link->needs_resume = true;
        hold_again(pipeline, link, slot);
        break;
    case REPLY_UNKNOWN:
        link->needs_resume = true;
        leave_in_doubt(slot, (struct failure){CAUSE_LEADER_LOST, link->member});
        break;
    case REPLY_TOO_LARGE:
        slot->value = reply->value;
        fail(slot, BATON_TOO_LARGE, refused);
        break;
    case REPLY_UNAVAILABLE:
        fail(slot, BATON_UNAVAILABLE, refused);
        break;
    default:
        fail(slot, BATON_INVALID, refused);
    }
}

bool pipeline_take_reply(struct pipeline *pipeline, struct link *link, const struct reply *reply)
{
    if (reply->count == 0 || reply->count > pipeline->sent - pipeline->answered ||
        reply->status > REPLY_UNAVAILABLE)
        return false;
    for (uint64_t i = 0; i < reply->count; i++) {
        struct slot *slot = pipeline_slot(pipeline, pipeline->answered++);
        if (reply->status == REPLY_OK) {
            slot->code = BATON_OK;
            slot->value = reply->value + (slot->kind == REQUEST_APPEND ? i : 0);
            slot->epoch = reply->epoch;
        } else {
            take_refusal(pipeline, link, slot, reply);
        }
    }
    if (!link->needs_resume)
        pipeline->settled = pipeline->answered;
    else if (!pipeline_awaits_answers(pipeline))
        regroup(pipeline);
    return true;
}

void pipeline_lose(struct pipeline *pipeline, struct failure failure)
{
    while (pipeline_awaits_answers(pipeline))
        leave_in_doubt(pipeline_slot(pipeline, pipeline->answered++), failure);
    regroup(pipeline);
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
