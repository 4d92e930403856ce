/* The public calls that say who holds a lock. */
#include <stdio.h>
#include <stdlib.h>

#include "client/keys/calls.h"
#include "client/locks/name.h"
#include "common/base/clock.h"

/* It asks for the holder, waits for a change that could matter, and asks again. */
struct baton_observer {
    struct baton client;
    char name[MAX_LOCK_NAME_BYTES + 1];
    bool is_watching; /* its open lookup is that wait */
    bool has_terms;
    struct lookup_terms terms;
    int64_t given; /* when the key of the last holder that it gave was modified; zero for nobody */
};

#define NOTHING_GIVEN (-1)

/* Gives the holder's key, or NULL. */
static const struct kv_item *take_holder(struct baton *client)
{
    struct kv_items items = kv_items_of(keys_answer(client));
    const struct kv_item *item = kv_items_next(&items);
    client->holder = (struct baton_holder){.value = ""};
    if (item != NULL)
        client->holder = (struct baton_holder){item->created, item->lease, kv_item_value(item).data,
                                               item->value_length};
    return item;
}

static enum baton_code ask_for_holder(struct baton *client, const char *name,
                                      const struct lookup_terms *terms)
{
    struct kv_bounds bounds = {.key = lock_name_of(name)};
    if (bounds.key.length == 0)
        return handle_fail(client, BATON_INVALID, BAD_LOCK_NAME_TEXT);
    return keys_lookup_start(client, terms, (struct kv_query){.kind = KV_QUERY_HOLDER}, bounds);
}

enum baton_code baton_get_holder(struct baton *client, const char *name,
                                 const struct baton_holder **holder)
{
    if (!handle_is_open(client) || holder == NULL)
        return BATON_INVALID;
    enum baton_code code = ask_for_holder(client, name, NULL);
    if (code == BATON_OK)
        code = keys_lookup_wait(client, BATON_FOREVER);
    if (code != BATON_OK)
        return code;
    take_holder(client);
    *holder = &client->holder;
    return BATON_OK;
}

enum baton_code baton_observer_open(const struct baton_options *options, const char *name,
                                    struct baton_observer **observer)
{
    if (observer == NULL)
        return BATON_INVALID;
    *observer = calloc(1, sizeof **observer);
    if (*observer == NULL)
        return BATON_NO_RESOURCES;
    struct kv_span checked = lock_name_of(name);
    if (checked.length == 0)
        return handle_fail(&(*observer)->client, BATON_INVALID, BAD_LOCK_NAME_TEXT);
    memcpy((*observer)->name, checked.data, checked.length);
    (*observer)->given = NOTHING_GIVEN;
    return handle_open(&(*observer)->client, options);
}

void baton_observer_close(struct baton_observer *observer)
{
    if (observer != NULL)
        handle_close(&observer->client);
    free(observer);
}

const char *baton_observer_message(const struct baton_observer *observer)
{
    return baton_message(observer != NULL ? &observer->client : NULL);
}

int baton_observer_fd(struct baton_observer *observer)
{
    return baton_fd(observer != NULL ? &observer->client : NULL);
}

/* While there is a holder, those who join behind it wake no observer. */
static enum baton_code watch(struct baton_observer *observer, const struct kv_item *holder)
{
    char prefix[LOCK_KEY_BYTES];
    uint8_t end[LOCK_KEY_BYTES];
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "%s/", observer->name);
    struct kv_bounds bounds = holder != NULL
                                  ? (struct kv_bounds){.key = kv_item_key(holder)}
                                  : kv_prefix_bounds((struct kv_span){prefix, length}, end);
    struct kv_query query = {.kind = KV_QUERY_WATCH, .revision = observer->terms.revision + 1};
    observer->is_watching = true;
    return keys_lookup_start(&observer->client, &observer->terms, query, bounds);
}

static enum baton_code finish_lookup(struct baton_observer *observer, uint64_t wait_ns)
{
    struct baton *client = &observer->client;
    enum baton_code code = BATON_OK;
    if (!keys_lookup_is_open(client)) {
        observer->is_watching = false;
        code =
            ask_for_holder(client, observer->name, observer->has_terms ? &observer->terms : NULL);
    }
    if (code == BATON_OK)
        code = keys_lookup_wait(client, wait_ns);
    if (code == BATON_COMPACTED && observer->is_watching)
        code = BATON_OK;
    if (code == BATON_LOG_REPLACED)
        observer->given = NOTHING_GIVEN;
    if (code != BATON_AGAIN)
        observer->has_terms = code == BATON_OK;
    if (code == BATON_OK) {
        observer->terms = keys_terms(client);
        observer->terms.revision = keys_answer(client)->latest;
    }
    return code;
}

enum baton_code baton_observer_next(struct baton_observer *observer, uint64_t wait_ns,
                                    const struct baton_holder **holder)
{
    if (observer == NULL || !handle_is_open(&observer->client) || holder == NULL)
        return BATON_INVALID;
    uint64_t until_ns = time_after(clock_now_ns(), wait_ns);
    for (;;) {
        enum baton_code code = finish_lookup(observer, time_left(until_ns, clock_now_ns()));
        if (code == BATON_LOG_REPLACED || (code == BATON_OK && observer->is_watching))
            continue;
        if (code != BATON_OK)
            return code;
        const struct kv_item *item = take_holder(&observer->client);
        int64_t modified = item != NULL ? item->modified : 0;
        code = watch(observer, item);
        if (code != BATON_OK)
            return code;
        if (modified != observer->given) {
            observer->given = modified;
            *holder = &observer->client.holder;
            return BATON_OK;
        }
    }
}
