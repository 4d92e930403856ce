/* The public calls that append. */
#include "client/requests.h"

#include <inttypes.h>

#include "client/entries.h"
#include "client/progress.h"

#define APPEND_FLAGS \
    (BATON_APPEND_SYNC | BATON_APPEND_MORE | BATON_APPEND_IF_LAST | BATON_APPEND_IF_EPOCH)

/* An append whose arguments have been checked. */
struct append {
    struct request request;
    const void *payload;
    bool more;
};

static enum baton_code refuse_size(struct baton *client, size_t length, uint64_t limit)
{
    return handle_fail(client, BATON_TOO_LARGE, "%zu bytes, and the limit is %" PRIu64, length,
                       limit);
}

/* Says what raised the doubt, and then what kept it from being cleared up. */
static enum baton_code explain_doubt(struct baton *client, const struct slot *slot)
{
    handle_explain(client, slot->code, slot->doubt);
    if (slot->failure.cause != slot->doubt.cause)
        handle_add_cause(client, "; then ", slot->failure);
    return slot->code;
}

enum baton_code requests_outcome(struct baton *client, const struct slot *slot)
{
    switch (slot->code) {
    case BATON_OK:
        return BATON_OK;
    case BATON_TOO_LARGE:
        return refuse_size(client, slot->length, slot->value);
    case BATON_WRONG_EPOCH:
        return handle_fail(client, slot->code, "not appended, since the epoch is %" PRIu64,
                           slot->epoch);
    case BATON_WRONG_LAST:
        return handle_fail(client, slot->code, "not appended, since the log ends at index %" PRIu64,
                           slot->value);
    case BATON_OUTCOME_UNKNOWN:
        return explain_doubt(client, slot);
    default:
        return handle_explain(client, slot->code, slot->failure);
    }
}

static inline enum baton_code take_options(struct baton *client,
                                           const struct baton_append_options *options,
                                           struct append *append)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    *append = (struct append){.request = {.kind = REQUEST_APPEND, .count = 1}};
    if (options == NULL)
        return BATON_OK;
    struct baton_append_options chosen = {0};
    if (options->size == sizeof *options)
        chosen = *options;
    else if (!copy_options(&chosen, sizeof chosen, options))
        return handle_fail(client, BATON_INVALID, "baton_append_options has a bad size or field");
    if ((chosen.flags & ~(uint64_t)APPEND_FLAGS) != 0)
        return handle_fail(client, BATON_INVALID, "baton_append_options has an unknown flag");
    bool if_last = (chosen.flags & BATON_APPEND_IF_LAST) != 0;
    if (chosen.if_last != 0 && !if_last)
        return handle_fail(client, BATON_INVALID, "if_last is set without BATON_APPEND_IF_LAST");

    append->request.flags =
        (uint16_t)(((chosen.flags & BATON_APPEND_SYNC) != 0 ? REQUEST_SYNC : 0) |
                   (if_last ? REQUEST_IF_LAST : 0));
    append->request.argument = chosen.if_last;
    bool never_met = chosen.if_epoch == 0 && (chosen.flags & BATON_APPEND_IF_EPOCH) != 0;
    append->request.if_epoch = never_met ? BATON_NO_EPOCH : chosen.if_epoch;
    append->more = (chosen.flags & BATON_APPEND_MORE) != 0;
    return BATON_OK;
}

static inline enum baton_code prepare_entry(struct baton *client, const void *data, size_t length,
                                            const struct baton_append_options *options,
                                            struct append *append)
{
    enum baton_code code = take_options(client, options, append);
    if (code != BATON_OK)
        return code;
    if (length > MAX_ENTRY_BYTES)
        return refuse_size(client, length, MAX_ENTRY_BYTES);
    if (data == NULL && length > 0)
        return handle_fail(client, BATON_INVALID, "the entry's data is NULL");
    append->request.length = (uint32_t)length;
    append->payload = data;
    return BATON_OK;
}

static enum baton_code prepare_batch(struct baton *client, const struct baton_item *items,
                                     size_t count, const struct baton_append_options *options,
                                     struct append *append)
{
    enum baton_code code = take_options(client, options, append);
    if (code == BATON_OK)
        code = entries_pack(client, items, count, &append->request.length);
    if (code != BATON_OK)
        return code;
    append->request.flags |= REQUEST_BATCH;
    append->request.count = (uint32_t)count;
    append->payload = client->batch;
    return BATON_OK;
}

static inline enum baton_code submit(struct baton *client, const struct append *append,
                                     void *context)
{
    struct pipeline *pipeline = &client->pipeline;
    if (pipeline->submitted - pipeline->collected >= BATON_MAX_IN_FLIGHT ||
        !pipeline_fits(pipeline, append->request.length))
        return BATON_AGAIN;
    pipeline_add(pipeline, client->route.current, &append->request, append->payload, context);
    if (!append->more)
        progress_flush(client);
    return BATON_OK;
}

enum baton_code baton_submit(struct baton *client, const void *data, size_t length,
                             const struct baton_append_options *options, void *context)
{
    struct append append;
    enum baton_code code = prepare_entry(client, data, length, options, &append);
    return code == BATON_OK ? submit(client, &append, context) : code;
}

enum baton_code baton_submit_batch(struct baton *client, const struct baton_item *items,
                                   size_t count, const struct baton_append_options *options,
                                   void *context)
{
    struct append append;
    enum baton_code code = prepare_batch(client, items, count, options, &append);
    return code == BATON_OK ? submit(client, &append, context) : code;
}

void baton_flush(struct baton *client)
{
    if (handle_is_open(client))
        progress_flush(client);
}

static bool has_receipt(const struct baton *client)
{
    return client->pipeline.collected < client->pipeline.settled;
}

static inline void write_receipt(struct baton *client, const struct slot *slot)
{
    bool judged =
        slot->code == BATON_OK || slot->code == BATON_WRONG_EPOCH || slot->code == BATON_WRONG_LAST;
    client->receipt = (struct baton_receipt){
        .context = slot->context,
        .index = slot->code == BATON_OK ? slot->value : 0,
        .epoch = judged ? slot->epoch : 0,
        .producer = client->pipeline.producer,
        .sequence = slot->sequence,
        .last = slot->code == BATON_WRONG_LAST ? slot->value : 0,
    };
}

const struct baton_receipt *baton_latest_receipt(const struct baton *client)
{
    return client != NULL ? &client->receipt : NULL;
}

enum baton_code baton_collect(struct baton *client, uint64_t wait_ns,
                              const struct baton_receipt **receipt)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    struct pipeline *pipeline = &client->pipeline;
    if (pipeline->collected == pipeline->submitted) {
        progress_rest(client);
        return BATON_END;
    }
    if (!has_receipt(client) && !progress_until(client, has_receipt, wait_ns))
        return BATON_AGAIN;

    const struct slot *slot = pipeline_slot(pipeline, pipeline->collected++);
    write_receipt(client, slot);
    if (receipt != NULL)
        *receipt = &client->receipt;
    return requests_outcome(client, slot);
}

struct slot requests_settle(struct baton *client, const struct request *request,
                            const void *payload)
{
    struct pipeline *pipeline = &client->pipeline;
    if (!pipeline_fits(pipeline, request->length))
        progress_until(client, progress_settled, BATON_FOREVER);
    pipeline_add(pipeline, client->route.current, request, payload, NULL);
    progress_until(client, progress_settled, BATON_FOREVER);
    return pipeline_pop(pipeline);
}

enum baton_code requests_call(struct baton *client, const struct request *request,
                              const void *payload, uint64_t *value)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    struct slot slot = requests_settle(client, request, payload);
    if (slot.kind == REQUEST_APPEND)
        write_receipt(client, &slot);
    if (slot.code == BATON_OK && value != NULL)
        *value = slot.value;
    return requests_outcome(client, &slot);
}

static enum baton_code turn_away(struct baton *client, enum baton_code code)
{
    if (client != NULL)
        client->receipt = (struct baton_receipt){0};
    return code;
}

enum baton_code baton_append(struct baton *client, const void *data, size_t length,
                             const struct baton_append_options *options, uint64_t *index)
{
    struct append append;
    enum baton_code code = prepare_entry(client, data, length, options, &append);
    return code == BATON_OK ? requests_call(client, &append.request, append.payload, index)
                            : turn_away(client, code);
}

enum baton_code baton_append_batch(struct baton *client, const struct baton_item *items,
                                   size_t count, const struct baton_append_options *options,
                                   uint64_t *first_index)
{
    struct append append;
    enum baton_code code = prepare_batch(client, items, count, options, &append);
    return code == BATON_OK ? requests_call(client, &append.request, append.payload, first_index)
                            : turn_away(client, code);
}
