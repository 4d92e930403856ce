/* The store's small values, and what all its changes have in common. */
#include "common/base/invariant.h"
#include "storage/internal.h"

enum store_result change_begin(struct store *store)
{
    if (!store->failed)
        return STORE_OK;
    store->io.error = store->failure;
    return STORE_FAILED;
}

enum store_result change_end(struct store *store, enum store_result result)
{
    if (result == STORE_OK || result == STORE_FULL)
        return result;
    store->failed = true;
    store->failure = store->io.error;
    return STORE_FAILED;
}

bool made_room(struct store *store, enum store_result *result)
{
    if (*result != STORE_FULL || store->spares == 0)
        return false;
    *result = io_remove(&store->io, spare_name(--store->spares).text);
    return *result == STORE_OK;
}

static enum store_result save_value(struct store *store, struct mirrored_file *mirrored,
                                    const void *body, size_t length)
{
    TRY(change_begin(store));
    enum store_result result;
    do
        result = mirrored_save(&store->io, mirrored, body, length);
    while (made_room(store, &result));
    return change_end(store, result);
}

enum store_result store_save_state(struct store *store, const struct store_state *state)
{
    struct stored_state stored = {0};
    memcpy(stored.fields, state, sizeof stored.fields);
    stored.runs = state->runs;
    size_t length = offsetof(struct stored_state, configuration) +
                    configuration_encode(&state->configuration, stored.configuration);
    TRY(save_value(store, &store->state, &stored, length));
    store->found.state = *state;
    store->found.has_state = true;
    return STORE_OK;
}

enum store_result store_save_history(struct store *store, struct store_history history)
{
    TRY(change_begin(store));
    assert(has_log(store));
    return save_value(store, &store->history, history.bytes, history.length);
}

enum store_result store_save_producers(struct store *store, struct store_history producers)
{
    return save_value(store, &store->producers, producers.bytes, producers.length);
}

enum store_result save_manifest(struct store *store, uint64_t lineage, struct log_point first,
                                struct log_point newest)
{
    struct manifest manifest = {.lineage = lineage, .first = first, .newest = newest};
    return mirrored_save(&store->io, &store->manifest, &manifest, sizeof manifest);
}

const struct store_found *store_found(const struct store *store)
{
    return &store->found;
}

const char *store_error(const struct store *store)
{
    return store->io.error.text;
}

struct log_point store_first(const struct store *store)
{
    return has_log(store) ? store->catalog.starts[0] : (struct log_point){0};
}

struct log_point store_mark(const struct store *store)
{
    return store->mark;
}

struct log_point store_tail(const struct store *store)
{
    return store->tail;
}

struct log_point store_segment_before(const struct store *store, uint64_t bytes)
{
    if (!has_log(store) || bytes > store->tail.position)
        return store_first(store);
    const struct catalog *catalog = &store->catalog;
    return catalog->starts[catalog_find_position(catalog, store->tail.position - bytes)];
}
