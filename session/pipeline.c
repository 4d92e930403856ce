/* The pipeline's way out: which attempts are made, and what each says. */
#include "session/pipeline.h"

/* A member is sure of this many opaque ids of a producer, and a retry must find all in flight. */
#define MAX_OPAQUE_IN_FLIGHT 256

void pipeline_init(struct pipeline *pipeline, struct pipeline_options options)
{
    if (options.max_owed == 0)
        options.max_owed = SESSION_MAX_IN_FLIGHT;
    *pipeline = (struct pipeline){.options = options, .window = options.max_owed};
}

bool pipeline_can_write(const struct pipeline *pipeline, struct link *link, uint64_t bytes)
{
    struct queue *queue = &link->requests;
    if (pipeline_holds_payloads(pipeline) && pipeline->answered < pipeline->sent) {
        uint64_t oldest = pipeline_at(pipeline, pipeline->answered)->queued_at;
        if (queue->position + bytes - oldest > queue->ring.size)
            return false;
    }
    return queue_has_room(queue, bytes);
}

static inline bool has_room_for(const struct pipeline *pipeline, struct link *link,
                                const struct operation *operation)
{
    return pipeline_answers_owed(pipeline) < pipeline->window &&
           (!is_opaque(operation) || pipeline->opaque_in_flight < MAX_OPAQUE_IN_FLIGHT) &&
           pipeline_can_write(pipeline, link, request_bytes(operation->request.length));
}

/* Fills in what lets the leader tell a repeated append from a new one, and keep their order. */
static inline void prepare_append(struct pipeline *pipeline, const struct link *link,
                                  struct operation *operation)
{
    if (is_opaque(operation)) {
        pipeline->opaque_in_flight++;
        if (date_may_move(operation) && pipeline->options.redate != NULL)
            pipeline->options.redate(operation);
        return;
    }
    struct append_body *append = &operation->request.append;
    append->unanswered =
        MUTATED("unanswered-not-counted") ? 0 : (uint16_t)pipeline->sequenced_in_flight;
    pipeline->sequenced_in_flight++;
    struct known_commit shown = page_commit(link->page);
    if (date_may_move(operation) && shown.index >= append->since) {
        append->since = shown.index;
        append->since_epoch = shown.epoch;
    }
}

static void prepare_command(struct pipeline *pipeline, const struct link *link,
                            struct operation *operation)
{
    struct append_body *body = &operation->request.append;
    body->unanswered = (uint16_t)pipeline->commands_in_flight++;
    struct known_commit shown = page_commit(link->page);
    if (date_may_move(operation) && shown.position >= body->since) {
        body->since = shown.position;
        body->since_epoch = shown.epoch;
    }
}

__attribute__((always_inline)) static inline void write_frame(struct pipeline *pipeline,
                                                              struct link *link,
                                                              struct operation *operation,
                                                              struct slice payload)
{
    struct request *request = &operation->request;
    if (request->kind == REQUEST_APPEND)
        prepare_append(pipeline, link, operation);
    else if (request->kind == REQUEST_COMMAND)
        prepare_command(pipeline, link, operation);
    request->flags =
        (uint16_t)((request->flags & ~REQUEST_RESUME) | (link->needs_resume ? REQUEST_RESUME : 0));
    link->needs_resume = false;
    operation->queued_at = link->requests.position;
    queue_put(&link->requests, request, sizeof *request);
    queue_put_slice(&link->requests, payload);
    ring_prepare_write(&link->requests.ring, link->requests.position);
    pipeline->sent++;
}

void pipeline_add(struct pipeline *pipeline, struct link *link, struct operation *operation)
{
    const struct pipeline_options *options = &pipeline->options;
    struct request *request = &operation->request;
    const void *payload = operation->payload;
    bool is_next = !pipeline_has_waiting(pipeline);
    options->slots[pipeline->submitted++ & (options->slot_count - 1)] = operation;
    operation->maybe_done = false;
    if (!is_opaque(operation))
        request->producer = options->producer;
    if (is_sequenced(operation))
        request->sequence = ++pipeline->sequence;
    else if (is_command(operation))
        request->sequence = ++pipeline->command_sequence;
    if (pipeline_holds_payloads(pipeline)) {
        operation->held_at = pipeline->held_end;
        pipeline->held_end += request_bytes(request->length);
    }

    /* The caller has yet to hear of a failure, and would not want this entry behind a gap. */
    if (pipeline->collected < pipeline->failed_end && is_write(operation))
        pipeline_fail_appends(pipeline);
    else if (!pipeline_holds_payloads(pipeline))
        return;
    else if (is_next && link != NULL && !link->needs_resume &&
             has_room_for(pipeline, link, operation))
        write_frame(pipeline, link, operation, slice_of(payload, request->length));
    else
        ring_write_slice(&options->held, operation->held_at, slice_of(payload, request->length));
}

void pipeline_flush(struct pipeline *pipeline, struct link *link, bool publish,
                    uint64_t deadline_ns)
{
    uint64_t first = pipeline->flushed;
    if (first < pipeline->sent && publish) {
        link_publish(link);
    } else if (first < pipeline->sent) {
        for (uint64_t number = first; number < pipeline->sent; number++)
            pipeline_recall(pipeline, link, pipeline_at(pipeline, number));
        link->requests.position = pipeline_at(pipeline, first)->queued_at;
        pipeline->sent = first;
    }
    for (; pipeline_has_unflushed(pipeline); pipeline->flushed++)
        pipeline_at(pipeline, pipeline->flushed)->deadline_ns = deadline_ns;
}

static struct slice waiting_payload(const struct pipeline *pipeline,
                                    const struct operation *operation)
{
    uint32_t length = operation->request.length;
    return pipeline_holds_payloads(pipeline)
               ? ring_slice(&pipeline->options.held, operation->held_at, length)
               : slice_of(operation->payload, length);
}

void pipeline_send(struct pipeline *pipeline, struct link *link)
{
    if (link->needs_resume && pipeline_awaits_answers(pipeline))
        return;
    uint64_t start = link->requests.position;
    while (pipeline_has_waiting(pipeline)) {
        struct operation *operation = pipeline_at(pipeline, pipeline->sent);
        if (pipeline_refuse_fenced(pipeline, link))
            continue;
        if (!has_room_for(pipeline, link, operation))
            break;
        write_frame(pipeline, link, operation, waiting_payload(pipeline, operation));
    }
    if (link->requests.position != start)
        link_publish(link);
}

bool pipeline_awaits_only_repeatable(const struct pipeline *pipeline)
{
    for (uint64_t number = pipeline->answered; number < pipeline->sent; number++) {
        const struct request *request = &pipeline_at(pipeline, number)->request;
        bool is_plain = is_write(pipeline_at(pipeline, number)) && !append_is_conditional(request);
        if (!is_plain && request->kind != REQUEST_KEYS)
            return false;
    }
    return true;
}

const struct operation *pipeline_pop(struct pipeline *pipeline)
{
    static const struct operation bug = {.outcome.status = REPLY_UNKNOWN,
                                         .failure = {CAUSE_BUG, NO_MEMBER},
                                         .doubt = {CAUSE_BUG, NO_MEMBER}};
    if (!pipeline_is_settled(pipeline) || !pipeline_has_outcome(pipeline))
        return &bug;
    uint64_t newest = pipeline->submitted - 1;
    pipeline->settled = pipeline->answered = pipeline->sent = newest;
    pipeline->flushed = pipeline->submitted = newest;
    if (pipeline->failed_end > newest)
        pipeline->failed_end = 0;
    return pipeline_at(pipeline, newest);
}
