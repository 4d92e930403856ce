/* The public calls that put, delete and compact. */
#include "client/keys/gather.h"
#include "client/requests.h"

/* A put or a delete whose arguments have been checked, in the handle's `command`. */
struct change {
    struct baton_kv_options options;
    size_t length;
};

static inline enum baton_code begin(struct baton *client, struct baton_item key,
                                    struct baton_item value, const struct baton_kv_options *options,
                                    uint64_t takes, struct change *change)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    enum baton_code code =
        keys_refuse(client, keys_take_arguments(key, value, options, takes, &change->options));
    return code != BATON_OK || client->keys.command != NULL ? code : keys_make_room(client);
}

static enum baton_code prepare_put(struct baton *client, struct baton_item key,
                                   struct baton_item value, const struct baton_kv_options *options,
                                   uint64_t takes, struct change *change)
{
    enum baton_code code = begin(client, key, value, options, FOR_PUT | takes, change);
    if (code != BATON_OK)
        return code;
    struct kv_encoder encoder = kv_encode_change(client->keys.command, KV_MAX_COMMAND_BYTES);
    kv_encode_put(&encoder, span_of(key), span_of(value), change->options.lease,
                  keys_put_flags(&change->options));
    change->length = encoder.length;
    return BATON_OK;
}

static enum baton_code prepare_delete(struct baton *client, struct baton_item key,
                                      const struct baton_kv_options *options, uint64_t takes,
                                      struct change *change)
{
    enum baton_code code =
        begin(client, key, (struct baton_item){0}, options, FOR_BOUNDS | takes, change);
    if (code != BATON_OK)
        return code;
    struct kv_encoder encoder = kv_encode_change(client->keys.command, KV_MAX_COMMAND_BYTES);
    kv_encode_delete(&encoder, keys_bounds(key, &change->options, client->keys.room));
    change->length = encoder.length;
    return BATON_OK;
}

static enum baton_code find_previous(struct baton *client, const struct change *change,
                                     const struct reply *outcome)
{
    struct kv_details details;
    struct kv_step step;
    struct lookup_terms terms = keys_terms_after(outcome);
    kv_details_init(&details, (struct kv_span){client->keys.command, change->length}, outcome);
    kv_details_next(&details, &step);
    struct found *found = &client->keys.found;
    if (gather_step(client, &terms, &details, step, &change->options, found) != BATON_OK)
        return keys_fail_applied(client, details.revision);
    return BATON_OK;
}

static enum baton_code change_now(struct baton *client, const struct change *change,
                                  const struct baton_kv_result **result)
{
    struct keys_state *keys = &client->keys;
    bool wants_previous = (change->options.flags & BATON_KV_PREVIOUS) != 0 && result != NULL;
    if (wants_previous)
        kv_want_details(keys->command);
    struct reply outcome;
    enum baton_code code = keys_command(client, keys->command, change->length, &outcome);
    if (code != BATON_OK || result == NULL)
        return code;
    found_clear(&keys->found);
    keys->found.result.revision = (int64_t)outcome.value;
    keys->found.result.count = outcome.amount;
    if (wants_previous)
        code = find_previous(client, change, &outcome);
    if (code == BATON_OK)
        *result = &keys->found.result;
    return code;
}

enum baton_code baton_kv_put(struct baton *client, struct baton_item key, struct baton_item value,
                             const struct baton_kv_options *options,
                             const struct baton_kv_result **result)
{
    struct change change;
    enum baton_code code = prepare_put(client, key, value, options, BATON_KV_PREVIOUS, &change);
    return code == BATON_OK ? change_now(client, &change, result) : code;
}

enum baton_code baton_kv_delete(struct baton *client, struct baton_item key,
                                const struct baton_kv_options *options,
                                const struct baton_kv_result **result)
{
    struct change change;
    enum baton_code code = prepare_delete(client, key, options, BATON_KV_PREVIOUS, &change);
    return code == BATON_OK ? change_now(client, &change, result) : code;
}

static enum baton_code submit(struct baton *client, const struct change *change, void *context)
{
    bool more = (change->options.flags & BATON_KV_MORE) != 0;
    return requests_submit_command(client, client->keys.command, change->length, more, context);
}

enum baton_code baton_kv_submit_put(struct baton *client, struct baton_item key,
                                    struct baton_item value, const struct baton_kv_options *options,
                                    void *context)
{
    struct change change;
    enum baton_code code = prepare_put(client, key, value, options, BATON_KV_MORE, &change);
    return code == BATON_OK ? submit(client, &change, context) : code;
}

enum baton_code baton_kv_submit_delete(struct baton *client, struct baton_item key,
                                       const struct baton_kv_options *options, void *context)
{
    struct change change;
    enum baton_code code = prepare_delete(client, key, options, BATON_KV_MORE, &change);
    return code == BATON_OK ? submit(client, &change, context) : code;
}

enum baton_code baton_kv_compact(struct baton *client, int64_t revision)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (revision < 1)
        return handle_fail(client, BATON_INVALID, "revisions count from 1");
    struct kv_order order = kv_encode_order(KV_COMPACT, revision, 0);
    return keys_command(client, &order, sizeof order, NULL);
}
