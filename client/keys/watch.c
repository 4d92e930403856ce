/*
 * A watch asks for the changes from a revision and a step on, so any member can take over. It also
 * names the lineage in which it began, so that none serves it another cluster's revisions.
 */
#include <stdlib.h>

#include "client/keys/gather.h"
#include "common/base/clock.h"

#define FOR_WATCH                                                                              \
    (FOR_BOUNDS | TAKES_REVISION | BATON_KV_PREVIOUS | BATON_KV_KEYS_ONLY | BATON_KV_NO_PUTS | \
     BATON_KV_NO_DELETES | BATON_KV_STALE)

/* A query that has waited this long is replaced by one that says how far the store has come. */
#define REFRESH_NS (500 * MILLISECOND)

struct baton_kv_watch {
    struct baton *client;
    bool is_open;
    bool is_stale;
    struct lookup_terms terms;
    struct kv_query query; /* for what follows `items` */
    struct kv_bounds bounds;
    uint8_t *bytes; /* of the bounds */
    struct kv_items items;
    uint64_t refresh_ns;
    int64_t oldest;
    struct kv_item *parted; /* a previous value whose change did not fit the same answer */
    bool has_parted;
    struct baton_kv key;
    struct baton_kv previous;
    struct baton_kv_event event;
};

static uint16_t query_flags(uint64_t flags)
{
    return KV_PROGRESS | ((flags & BATON_KV_PREVIOUS) != 0 ? KV_PREVIOUS : 0) |
           ((flags & BATON_KV_KEYS_ONLY) != 0 ? KV_KEYS_ONLY : 0) |
           ((flags & BATON_KV_NO_PUTS) != 0 ? KV_NO_PUTS : 0) |
           ((flags & BATON_KV_NO_DELETES) != 0 ? KV_NO_DELETES : 0);
}

static enum baton_code keep_bounds(struct baton_kv_watch *watch, struct baton_item key,
                                   struct baton_kv_options *options)
{
    watch->bytes = malloc(2 * key.length + options->end.length + 1);
    if (watch->bytes == NULL)
        return handle_fail(watch->client, BATON_NO_RESOURCES, "no room for the watch's key");
    uint8_t *end = watch->bytes + key.length;
    if (key.length > 0)
        key.data = memcpy(watch->bytes, key.data, key.length);
    if (options->end.length > 0)
        options->end.data = memcpy(end, options->end.data, options->end.length);
    watch->bounds = keys_bounds(key, options, end);
    return BATON_OK;
}

/* A stale watch asks the leader only after a recovery, and must not depend on one afterwards. */
static void take_terms(struct baton_kv_watch *watch)
{
    watch->terms = keys_terms(watch->client);
    if (watch->is_stale)
        watch->terms.position = 0;
}

static enum baton_code begin(struct baton_kv_watch *watch, struct baton_item key,
                             const struct baton_kv_options *options)
{
    struct baton *client = watch->client;
    struct baton_kv_options chosen;
    enum baton_code code = keys_refuse(
        client, keys_take_arguments(key, (struct baton_item){0}, options, FOR_WATCH, &chosen));
    if (code == BATON_OK)
        code = keep_bounds(watch, key, &chosen);
    if (code != BATON_OK)
        return code;
    watch->is_stale = (chosen.flags & BATON_KV_STALE) != 0;
    watch->query = (struct kv_query){.kind = KV_QUERY_WATCH, .flags = query_flags(chosen.flags)};
    code = keys_lookup(client, keys_first_terms(chosen.flags), watch->query, watch->bounds);
    if (code != BATON_OK)
        return code;
    take_terms(watch);
    watch->query.revision = chosen.revision != 0 ? chosen.revision : keys_answer(client)->revision;
    watch->is_open = true;
    return BATON_OK;
}

enum baton_code baton_kv_watch_open(const struct baton_options *options, struct baton_item key,
                                    const struct baton_kv_options *watch_options,
                                    struct baton_kv_watch **watch)
{
    if (watch == NULL)
        return BATON_INVALID;
    *watch = calloc(1, sizeof **watch);
    if (*watch == NULL)
        return BATON_NO_RESOURCES;
    enum baton_code code = baton_open(options, &(*watch)->client);
    return code == BATON_OK ? begin(*watch, key, watch_options) : code;
}

void baton_kv_watch_close(struct baton_kv_watch *watch)
{
    if (watch == NULL)
        return;
    baton_close(watch->client);
    free(watch->bytes);
    free(watch->parted);
    free(watch);
}

const char *baton_kv_watch_message(const struct baton_kv_watch *watch)
{
    return baton_message(watch != NULL ? watch->client : NULL);
}

int baton_kv_watch_fd(struct baton_kv_watch *watch)
{
    return baton_fd(watch != NULL ? watch->client : NULL);
}

int64_t baton_kv_watch_oldest(const struct baton_kv_watch *watch)
{
    return watch != NULL ? watch->oldest : 0;
}

/* The first item that is a change, or NULL. */
static const struct kv_item *next_change(struct kv_items *items, const struct kv_item **previous)
{
    const struct kv_item *item;
    *previous = NULL;
    while ((item = kv_items_next(items)) != NULL && (item->flags & KV_IS_PREVIOUS) != 0)
        *previous = item;
    return item;
}

int64_t baton_kv_watch_progress(const struct baton_kv_watch *watch)
{
    if (watch == NULL || !watch->is_open)
        return 0;
    struct kv_items items = watch->items;
    const struct kv_item *previous;
    const struct kv_item *waiting = next_change(&items, &previous);
    return (waiting != NULL ? waiting->modified : watch->query.revision) - 1;
}

static enum baton_code ask(struct baton_kv_watch *watch, uint16_t flags, uint64_t now_ns)
{
    struct kv_query query = watch->query;
    query.flags |= flags;
    watch->refresh_ns = flags == 0 ? now_ns + REFRESH_NS : BATON_FOREVER;
    return keys_lookup_start(watch->client, &watch->terms, query, watch->bounds);
}

/* A query whose time is running is left alone, since a new one would start that again. */
static enum baton_code await_answer(struct baton_kv_watch *watch, uint64_t until_ns)
{
    struct baton *client = watch->client;
    uint64_t now_ns = clock_now_ns();
    enum baton_code code = keys_lookup_is_open(client) ? BATON_OK : ask(watch, 0, now_ns);
    while (code == BATON_OK) {
        code = keys_lookup_wait(client, time_left(min_u64(until_ns, watch->refresh_ns), now_ns));
        now_ns = clock_now_ns();
        if (code != BATON_AGAIN || now_ns < watch->refresh_ns)
            break;
        watch->refresh_ns = now_ns + REFRESH_NS;
        code = keys_lookup_is_unhindered(client) ? ask(watch, KV_NO_WAIT, now_ns) : BATON_OK;
    }
    return code;
}

static enum baton_code fetch(struct baton_kv_watch *watch, uint64_t until_ns)
{
    struct baton *client = watch->client;
    enum baton_code code = await_answer(watch, until_ns);
    if (code == BATON_COMPACTED)
        watch->oldest = keys_answer(client)->compacted;
    if (code != BATON_OK)
        return code;
    const struct kv_answer *answer = keys_answer(client);
    if (answer->revision < watch->query.revision)
        return keys_fail_garbled(client);
    take_terms(watch);
    watch->items = kv_items_of(answer);
    watch->query.flags |= KV_CONTINUES;
    watch->query.revision = answer->revision;
    watch->query.step = answer->step;
    return BATON_OK;
}

static enum baton_code keep_parted(struct baton_kv_watch *watch, const struct kv_item *previous)
{
    struct kv_item *room = realloc(watch->parted, kv_item_size(previous));
    if (room == NULL) {
        watch->items = (struct kv_items){(const uint8_t *)previous, 1};
        return handle_fail(watch->client, BATON_NO_RESOURCES, "no room for a previous value");
    }
    watch->parted = memcpy(room, previous, kv_item_size(previous));
    watch->has_parted = true;
    return BATON_OK;
}

static const struct baton_kv_event *
present(struct baton_kv_watch *watch, const struct kv_item *item, const struct kv_item *previous)
{
    if (watch->has_parted)
        previous = watch->parted;
    watch->has_parted = false;
    watch->key = keys_present(item);
    if (previous != NULL)
        watch->previous = keys_present(previous);
    watch->event = (struct baton_kv_event){
        .key = &watch->key,
        .previous = previous != NULL ? &watch->previous : NULL,
        .deleted = (item->flags & KV_IS_DELETION) != 0,
    };
    return &watch->event;
}

enum baton_code baton_kv_watch_next(struct baton_kv_watch *watch, uint64_t wait_ns,
                                    const struct baton_kv_event **event)
{
    if (watch == NULL || !watch->is_open)
        return BATON_INVALID;
    if (event == NULL)
        return handle_fail(watch->client, BATON_INVALID, "there is nowhere to put the event");
    uint64_t until_ns = 0;
    const struct kv_item *previous;
    const struct kv_item *item;
    while ((item = next_change(&watch->items, &previous)) == NULL) {
        if (until_ns == 0)
            until_ns = time_after(clock_now_ns(), wait_ns);
        enum baton_code code = previous != NULL ? keep_parted(watch, previous) : BATON_OK;
        if (code == BATON_OK)
            code = fetch(watch, until_ns);
        if (code != BATON_OK)
            return code;
    }
    *event = present(watch, item, previous);
    return BATON_OK;
}
