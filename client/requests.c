/* The public calls that append. */
#include "client/requests.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/keys/calls.h"
#include "client/progress.h"
#include "common/base/text.h"

#define APPEND_FLAGS \
    (BATON_APPEND_SYNC | BATON_APPEND_MORE | BATON_APPEND_IF_LAST | BATON_APPEND_IF_EPOCH)

/* Programs that were built before there were locks have a fast path too. */
#define FIRST_OPTIONS_BYTES offsetof(struct baton_append_options, if_lock)

_Static_assert(BATON_MAX_BATCH_ENTRIES == MAX_BATCH_ENTRIES, "the public limit is the real one");

static enum baton_code refuse_size(struct baton *client, size_t length, uint64_t limit)
{
    return handle_fail(client, BATON_TOO_LARGE, "%zu bytes, and the limit is %" PRIu64, length,
                       limit);
}

static enum baton_code explain_failure(struct baton *client, const struct operation *operation)
{
    enum baton_code code = outcome_code(operation);
    uint64_t value = operation->outcome.value;
    if ((operation->request.flags & REQUEST_IF_LOCK) != 0 &&
        (code == BATON_INVALID || code == BATON_OLD_MEMBERS))
        return keys_outcome(client, operation);
    switch (code) {
    case BATON_TOO_LARGE:
        return refuse_size(client, operation->request.length, value);
    case BATON_WRONG_EPOCH:
        return handle_fail(client, code, "not appended, since the epoch is %" PRIu64, value);
    case BATON_WRONG_LAST:
        return handle_fail(client, code, "not appended, since the log ends at index %" PRIu64,
                           value);
    case BATON_NOT_HOLDER:
        return handle_fail(client, code, "not appended, since the token does not hold the lock");
    case BATON_DENIED:
        handle_explain(client, code, operation->failure);
        if (operation->request.kind == REQUEST_APPEND)
            text_append(client->message.text, sizeof client->message.text, "; not appended");
        return code;
    case BATON_OUTCOME_UNKNOWN:
        return handle_explain_doubt(client, operation);
    default:
        return handle_explain(client, code, operation->failure);
    }
}

enum baton_code requests_outcome(struct baton *client, const struct operation *operation)
{
    return operation->outcome.status == REPLY_OK ? BATON_OK : explain_failure(client, operation);
}

/* An append whose arguments have been checked. */
struct checked {
    struct operation *operation;
    bool more;
};

static enum baton_code make_batch_room(struct baton *client)
{
    if (client->batch == NULL)
        client->batch = malloc(sizeof(struct lock_fence) + MAX_LOCK_NAME_BYTES + MAX_ENTRY_BYTES);
    if (client->batch == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room to put an append together");
    return BATON_OK;
}

/* Begins the payload in `client->batch`, and leaves its length so far in the request. */
__attribute__((noinline)) static enum baton_code put_fence(struct baton *client, const char *name,
                                                           int64_t token, struct request *request)
{
    if (name == NULL)
        return handle_fail(client, BATON_INVALID, "if_token is set without if_lock");
    size_t length = strnlen(name, MAX_LOCK_NAME_BYTES + 1);
    if (length == 0 || length > MAX_LOCK_NAME_BYTES)
        return handle_fail(client, BATON_INVALID, "a lock's name has from 1 to %d bytes",
                           MAX_LOCK_NAME_BYTES);
    enum baton_code code = make_batch_room(client);
    if (code != BATON_OK)
        return code;
    request->length =
        (uint32_t)kv_encode_fence(client->batch, (struct kv_span){name, length}, token);
    request->flags |= REQUEST_IF_LOCK;
    return BATON_OK;
}

static inline enum baton_code take_options(struct baton *client,
                                           const struct baton_append_options *options,
                                           struct checked *append)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    *append = (struct checked){.operation = handle_prepare(client, (struct request){0}, NULL)};
    append->operation->request.kind = REQUEST_APPEND; /* apart, which spares a copy by the stack */
    append->operation->request.append.machine = client->machine;
    append->operation->request.append.machine_id = client->machine_id;
    if (options == NULL)
        return BATON_OK;
    struct baton_append_options chosen = {0};
    if (options->size == sizeof *options)
        chosen = *options;
    else if (options->size == FIRST_OPTIONS_BYTES)
        memcpy(&chosen, options, FIRST_OPTIONS_BYTES);
    else if (!copy_options(&chosen, sizeof chosen, options))
        return handle_fail(client, BATON_INVALID, "baton_append_options has a bad size or field");
    if ((chosen.flags & ~(uint64_t)APPEND_FLAGS) != 0)
        return handle_fail(client, BATON_INVALID, "baton_append_options has an unknown flag");
    bool if_last = (chosen.flags & BATON_APPEND_IF_LAST) != 0;
    if (chosen.if_last != 0 && !if_last)
        return handle_fail(client, BATON_INVALID, "if_last is set without BATON_APPEND_IF_LAST");

    struct request *request = &append->operation->request;
    request->flags = (uint16_t)(((chosen.flags & BATON_APPEND_SYNC) != 0 ? REQUEST_SYNC : 0) |
                                (if_last ? REQUEST_IF_LAST : 0));
    request->append.if_last = chosen.if_last;
    bool never_met = chosen.if_epoch == 0 && (chosen.flags & BATON_APPEND_IF_EPOCH) != 0;
    if (client->machine == 0)
        request->append.if_epoch = never_met ? BATON_NO_EPOCH : chosen.if_epoch;
    else if (never_met || chosen.if_epoch != 0)
        return handle_fail(client, BATON_INVALID,
                           "a proposal takes no if_epoch: fence it by a lock");
    append->more = (chosen.flags & BATON_APPEND_MORE) != 0;
    if (chosen.if_lock != NULL || chosen.if_token != 0)
        return put_fence(client, chosen.if_lock, chosen.if_token, request);
    return BATON_OK;
}

static inline enum baton_code prepare_entry(struct baton *client, const void *data, size_t length,
                                            const struct baton_append_options *options,
                                            struct checked *append)
{
    enum baton_code code = take_options(client, options, append);
    if (code != BATON_OK)
        return code;
    if (length > MAX_ENTRY_BYTES)
        return refuse_size(client, length, MAX_ENTRY_BYTES);
    if (data == NULL && length > 0)
        return handle_fail(client, BATON_INVALID, "the entry's data is NULL");
    struct request *request = &append->operation->request;
    if ((request->flags & REQUEST_IF_LOCK) != 0) {
        slice_copy(client->batch + request->length, slice_of(data, length));
        length += request->length;
        data = client->batch;
    }
    request->length = (uint32_t)length;
    append->operation->payload = data;
    return BATON_OK;
}

/* Lays the batch out in `client->batch`. */
static enum baton_code prepare_batch(struct baton *client, const struct baton_item *items,
                                     size_t count, const struct baton_append_options *options,
                                     struct checked *append)
{
    enum baton_code code = take_options(client, options, append);
    if (code != BATON_OK)
        return code;
    if (items == NULL || count == 0)
        return handle_fail(client, BATON_INVALID, "a batch needs at least one entry");
    if (count > MAX_BATCH_ENTRIES)
        return handle_fail(client, BATON_TOO_LARGE, "a batch of %zu entries, and the limit is %d",
                           count, MAX_BATCH_ENTRIES);
    code = make_batch_room(client);
    if (code != BATON_OK)
        return code;

    uint8_t *start = client->batch + append->operation->request.length; /* behind any fence */
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        struct baton_item item = items[i];
        struct batch_item header = {.length = (uint32_t)item.length};
        size_t bytes = sizeof header + align8(item.length);
        if (item.length > MAX_ENTRY_BYTES || used + bytes > MAX_ENTRY_BYTES)
            return handle_fail(client, BATON_TOO_LARGE,
                               "the batch passes the limit of %d bytes at entry %zu of %zu",
                               BATON_MAX_ENTRY_BYTES, i + 1, count);
        if (item.data == NULL && item.length > 0)
            return handle_fail(client, BATON_INVALID, "the data of the batch's entry %zu is NULL",
                               i + 1);
        uint8_t *place = start + used;
        memset(place + bytes - sizeof(uint64_t), 0, sizeof(uint64_t));
        memcpy(place, &header, sizeof header);
        slice_copy(place + sizeof header, slice_of(item.data, item.length));
        used += bytes;
    }
    append->operation->request.length += (uint32_t)used;
    append->operation->request.flags |= REQUEST_BATCH;
    append->operation->entries = (uint16_t)count;
    append->operation->payload = client->batch;
    return BATON_OK;
}

static inline enum baton_code submit(struct baton *client, const struct checked *append,
                                     void *context)
{
    struct pipeline *pipeline = &client->session.pipeline;
    if (pipeline_uncollected(pipeline) >= BATON_MAX_IN_FLIGHT ||
        !pipeline_fits(pipeline, append->operation->request.length))
        return BATON_AGAIN;
    append->operation->context = context;
    session_submit(&client->session, append->operation);
    if (!append->more)
        progress_flush(client);
    return BATON_OK;
}

enum baton_code baton_submit(struct baton *client, const void *data, size_t length,
                             const struct baton_append_options *options, void *context)
{
    struct checked append;
    enum baton_code code = prepare_entry(client, data, length, options, &append);
    return code == BATON_OK ? submit(client, &append, context) : code;
}

enum baton_code baton_submit_batch(struct baton *client, const struct baton_item *items,
                                   size_t count, const struct baton_append_options *options,
                                   void *context)
{
    struct checked append;
    enum baton_code code = prepare_batch(client, items, count, options, &append);
    return code == BATON_OK ? submit(client, &append, context) : code;
}

enum baton_code requests_submit_command(struct baton *client, const void *command, size_t length,
                                        bool more, void *context)
{
    struct checked checked = {handle_prepare(client, (struct request){0}, command), more};
    checked.operation->request.kind = REQUEST_COMMAND;
    checked.operation->request.length = (uint32_t)length;
    return submit(client, &checked, context);
}

void baton_flush(struct baton *client)
{
    if (handle_is_open(client))
        progress_flush(client);
}

static bool has_receipt(const struct baton *client)
{
    return pipeline_has_outcome(&client->session.pipeline);
}

static inline void write_receipt(struct baton *client, const struct operation *operation)
{
    const struct reply *outcome = &operation->outcome;
    bool judged = outcome->status == REPLY_OK || outcome->status == REPLY_WRONG_LAST;
    client->receipt = (struct baton_receipt){
        .context = operation->context,
        .index = outcome->status == REPLY_OK ? outcome->value : 0,
        .epoch = judged ? outcome->epoch : 0,
        .producer = operation->request.producer,
        .sequence = operation->request.sequence,
        .last = outcome->status == REPLY_WRONG_LAST ? outcome->value : 0,
    };
    if (outcome->status == REPLY_WRONG_EPOCH)
        client->receipt.epoch = outcome->value;
}

static enum baton_code collect_command(struct baton *client, const struct operation *operation)
{
    const struct reply *outcome = &operation->outcome;
    client->receipt = (struct baton_receipt){
        .context = operation->context,
        .producer = operation->request.producer,
        .sequence = operation->request.sequence,
    };
    if (outcome->status != REPLY_OK || outcome->verdict.code != KV_OK)
        return keys_outcome(client, operation);
    client->receipt.epoch = outcome->epoch;
    client->receipt.revision = (int64_t)outcome->value;
    client->receipt.deleted = outcome->amount;
    client->receipt.succeeded = (outcome->verdict.flags & KV_SUCCEEDED) != 0;
    return BATON_OK;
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
    struct pipeline *pipeline = &client->session.pipeline;
    if (pipeline_uncollected(pipeline) == 0) {
        progress_rest(client);
        return BATON_END;
    }
    if (!has_receipt(client) && !progress_until(client, has_receipt, wait_ns))
        return BATON_AGAIN;

    const struct operation *operation = pipeline_collect(pipeline);
    if (receipt != NULL)
        *receipt = &client->receipt;
    if (is_command(operation))
        return collect_command(client, operation);
    write_receipt(client, operation);
    return requests_outcome(client, operation);
}

static const struct operation *settle(struct baton *client, struct operation *operation)
{
    struct pipeline *pipeline = &client->session.pipeline;
    if (!pipeline_fits(pipeline, operation->request.length))
        progress_until(client, progress_settled, BATON_FOREVER);
    session_submit(&client->session, operation);
    progress_until(client, progress_settled, BATON_FOREVER);
    return pipeline_pop(pipeline);
}

const struct operation *requests_settle(struct baton *client, struct request request,
                                        const void *payload)
{
    return settle(client, handle_prepare(client, request, payload));
}

static enum baton_code give_value(struct baton *client, const struct operation *operation,
                                  uint64_t *value)
{
    if (operation->outcome.status == REPLY_OK && value != NULL)
        *value = operation->outcome.value;
    return requests_outcome(client, operation);
}

enum baton_code requests_call(struct baton *client, struct request request, uint64_t *value)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    return give_value(client, requests_settle(client, request, NULL), value);
}

static enum baton_code append_now(struct baton *client, const struct checked *append,
                                  uint64_t *index)
{
    const struct operation *operation = settle(client, append->operation);
    write_receipt(client, operation);
    return give_value(client, operation, index);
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
    struct checked append;
    enum baton_code code = prepare_entry(client, data, length, options, &append);
    return code == BATON_OK ? append_now(client, &append, index) : turn_away(client, code);
}

enum baton_code baton_append_batch(struct baton *client, const struct baton_item *items,
                                   size_t count, const struct baton_append_options *options,
                                   uint64_t *first_index)
{
    struct checked append;
    enum baton_code code = prepare_batch(client, items, count, options, &append);
    return code == BATON_OK ? append_now(client, &append, first_index) : turn_away(client, code);
}
