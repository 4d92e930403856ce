/* The public calls that need a leader. */
#include <inttypes.h>

#include "client/progress.h"

#define APPEND_FLAGS (BATON_APPEND_SYNC | BATON_APPEND_MORE)

static enum baton_code refuse_size(struct baton *client, size_t length, uint64_t limit)
{
    return handle_fail(client, BATON_TOO_LARGE, "%zu bytes, and the limit is %" PRIu64, length,
                       limit);
}

static enum baton_code outcome_of(struct baton *client, const struct slot *slot)
{
    if (slot->code == BATON_OK)
        return BATON_OK;
    if (slot->code == BATON_TOO_LARGE)
        return refuse_size(client, slot->length, slot->value);
    return handle_explain(client, slot->code, slot->failure);
}

static inline enum baton_code check_append(struct baton *client, const void *data, size_t length,
                                           const struct baton_append_options *options,
                                           struct baton_append_options *chosen)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    *chosen = (struct baton_append_options){0};
    if (options != NULL && options->size == sizeof *options)
        *chosen = *options;
    else if (options != NULL && !copy_options(chosen, sizeof *chosen, options))
        return handle_fail(client, BATON_INVALID, "baton_append_options has a bad size or field");
    if ((chosen->flags & ~(uint64_t)APPEND_FLAGS) != 0)
        return handle_fail(client, BATON_INVALID, "baton_append_options has an unknown flag");
    if (length > MAX_ENTRY_BYTES)
        return refuse_size(client, length, MAX_ENTRY_BYTES);
    if (data == NULL && length > 0)
        return handle_fail(client, BATON_INVALID, "the entry's data is NULL");
    return BATON_OK;
}

static struct request append_request(size_t length, const struct baton_append_options *options)
{
    return (struct request){
        .length = (uint32_t)length,
        .kind = REQUEST_APPEND,
        .flags = (options->flags & BATON_APPEND_SYNC) != 0 ? REQUEST_SYNC : 0,
    };
}

enum baton_code baton_submit(struct baton *client, const void *data, size_t length,
                             const struct baton_append_options *options, void *context)
{
    struct baton_append_options chosen;
    enum baton_code code = check_append(client, data, length, options, &chosen);
    if (code != BATON_OK)
        return code;
    struct pipeline *pipeline = &client->pipeline;
    if (pipeline->submitted - pipeline->collected >= BATON_MAX_IN_FLIGHT ||
        !pipeline_fits(pipeline, length))
        return BATON_AGAIN;

    struct request request = append_request(length, &chosen);
    pipeline_add(pipeline, client->route.current, &request, data, context);
    if ((chosen.flags & BATON_APPEND_MORE) == 0)
        progress_flush(client);
    return BATON_OK;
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
    client->receipt = (struct baton_receipt){
        .context = slot->context,
        .index = slot->code == BATON_OK ? slot->value : 0,
        .epoch = slot->epoch,
        .producer = pipeline->producer,
        .sequence = slot->sequence,
    };
    if (receipt != NULL)
        *receipt = &client->receipt;
    return outcome_of(client, slot);
}

/* Sends one request behind all others, and waits for it. Their receipts stay to be collected. */
static enum baton_code call(struct baton *client, const struct request *request,
                            const void *payload, uint64_t *value)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    struct pipeline *pipeline = &client->pipeline;
    if (!pipeline_fits(pipeline, request->length))
        progress_until(client, progress_settled, BATON_FOREVER);
    pipeline_add(pipeline, client->route.current, request, payload, NULL);
    progress_until(client, progress_settled, BATON_FOREVER);

    struct slot slot = pipeline_pop(pipeline);
    if (slot.code == BATON_OK && value != NULL)
        *value = slot.value;
    return outcome_of(client, &slot);
}

enum baton_code baton_append(struct baton *client, const void *data, size_t length,
                             const struct baton_append_options *options, uint64_t *index)
{
    struct baton_append_options chosen;
    enum baton_code code = check_append(client, data, length, options, &chosen);
    if (code != BATON_OK)
        return code;
    struct request request = append_request(length, &chosen);
    return call(client, &request, data, index);
}

enum baton_code baton_barrier(struct baton *client, uint64_t *commit)
{
    return call(client, &(struct request){.kind = REQUEST_BARRIER}, NULL, commit);
}

enum baton_code baton_transfer(struct baton *client, int node, uint64_t *epoch)
{
    struct request request = {.kind = REQUEST_TRANSFER, .argument = (uint64_t)node};
    enum baton_code code = call(client, &request, NULL, epoch);
    if (code == BATON_INVALID && handle_is_open(client))
        return handle_fail(client, code, "the cluster has no member %d", node);
    if (code == BATON_UNAVAILABLE)
        return handle_fail(client, code, "member %d is down, is not sound, or did not catch up",
                           node);
    return code;
}

enum baton_code baton_trim(struct baton *client, uint64_t oldest)
{
    struct request request = {.kind = REQUEST_TRIM, .argument = oldest};
    enum baton_code code = call(client, &request, NULL, NULL);
    if (code == BATON_INVALID && handle_is_open(client))
        return handle_fail(client, code, "index %" PRIu64 " is outside the log", oldest);
    return code;
}
