#include "client/pipeline.h"

#include <stdlib.h>
#include <sys/random.h>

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
    struct known_commit shown = page_commit(link->page);
    if (slot_argument_may_move(slot) && shown.index >= slot->value) {
        slot->value = shown.index;
        slot->since_epoch = shown.epoch;
    }
    struct request request = {
        .length = slot->length,
        .kind = slot->kind,
        .flags = (uint16_t)(slot->flags | (link->needs_resume ? REQUEST_RESUME : 0)),
        .producer = pipeline->producer,
        .sequence = slot->sequence,
        .argument = slot->value,
        .since_epoch = slot->since_epoch,
        .if_epoch = slot->epoch,
        .count = slot->kind == REQUEST_APPEND ? (uint32_t)(pipeline->sent - pipeline->settled)
                                              : slot->entries,
    };
    slot->queued_at = link->requests.position;
    queue_put(&link->requests, &request, sizeof request);
    queue_put_slice(&link->requests, payload);
    link->needs_resume = false;
    pipeline->sent++;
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
        pipeline_fail_remaining(pipeline);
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
            pipeline_hold_again(pipeline, link, pipeline_slot(pipeline, number));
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

struct slot pipeline_pop(struct pipeline *pipeline)
{
    if (!pipeline_is_settled(pipeline) || pipeline->collected == pipeline->submitted) {
        struct failure bug = {CAUSE_BUG, NO_MEMBER};
        return (struct slot){.code = BATON_OUTCOME_UNKNOWN, .failure = bug, .doubt = bug};
    }
    uint64_t newest = pipeline->submitted - 1;
    pipeline->settled = pipeline->answered = pipeline->sent = newest;
    pipeline->flushed = pipeline->submitted = newest;
    if (pipeline->failed_end > newest)
        pipeline->failed_end = 0;
    return *pipeline_slot(pipeline, newest);
}
