/* The public calls that read one key, a range, or the store's summary. */
#include <stdlib.h>

#include "client/keys/gather.h"

static enum baton_code refuse_null(struct baton *client)
{
    return handle_fail(client, BATON_INVALID, "there is nowhere to put the result");
}

static enum baton_code begin(struct baton *client, struct baton_item key,
                             const struct baton_kv_options *given, uint64_t takes,
                             struct baton_kv_options *options)
{
    return keys_refuse(client, keys_take_arguments(key, (struct baton_item){0}, given,
                                                   takes | BATON_KV_STALE, options));
}

enum baton_code baton_kv_get(struct baton *client, struct baton_item key,
                             const struct baton_kv_options *options, const struct baton_kv **found)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (found == NULL)
        return refuse_null(client);
    struct baton_kv_options chosen;
    enum baton_code code =
        begin(client, key, options, TAKES_REVISION | BATON_KV_KEYS_ONLY, &chosen);
    if (code != BATON_OK)
        return code;
    struct kv_query query = {
        .kind = KV_QUERY_RANGE,
        .flags = (chosen.flags & BATON_KV_KEYS_ONLY) != 0 ? KV_KEYS_ONLY : 0,
        .revision = chosen.revision,
    };
    code = keys_lookup(client, keys_first_terms(chosen.flags), query,
                       (struct kv_bounds){.key = span_of(key)});
    if (code != BATON_OK)
        return code;
    struct kv_items items = kv_items_of(keys_answer(client));
    const struct kv_item *item = kv_items_next(&items);
    if (item == NULL)
        return handle_fail(client, BATON_NOT_FOUND, "there is no such key");
    client->keys.key = keys_present(item);
    *found = &client->keys.key;
    return BATON_OK;
}

struct baton_kv_range {
    struct baton *client;
    struct gathering gathering;
    struct found page;
    size_t given; /* of the page's keys */
    bool has_gap; /* memory ran out in the middle of a page */
    struct baton_kv_result result;
    uint8_t room[KV_MAX_KEY_BYTES];
    uint8_t end[];
};

static enum baton_code turn_page(struct baton_kv_range *range)
{
    struct gathering *gathering = &range->gathering;
    found_clear(&range->page);
    range->given = 0;
    enum baton_code code = gathering_sorts(gathering)
                               ? gather_all(range->client, gathering, &range->page)
                               : gather_page(range->client, gathering, &range->page);
    range->has_gap = code == BATON_NO_RESOURCES;
    if (code != BATON_OK)
        return code;
    range->result = range->page.result;
    range->result.key_count = 0;
    range->result.keys = NULL;
    return BATON_OK;
}

enum baton_code baton_kv_range_open(struct baton *client, struct baton_item key,
                                    const struct baton_kv_options *options,
                                    struct baton_kv_range **range)
{
    if (range != NULL)
        *range = NULL;
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (range == NULL)
        return refuse_null(client);
    struct baton_kv_options chosen;
    enum baton_code code = begin(client, key, options, FOR_RANGE, &chosen);
    if (code != BATON_OK)
        return code;
    struct baton_kv_range *made = malloc(sizeof *made + max_u64(key.length, chosen.end.length));
    if (made == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room for a range");
    memset(made, 0, offsetof(struct baton_kv_range, room));
    made->client = client;

    /* Either may lie in the handle's latest answer, which the first page replaces. */
    if (key.length > 0)
        key.data = memcpy(made->room, key.data, key.length);
    if (chosen.end.length > 0)
        chosen.end.data = memcpy(made->end, chosen.end.data, chosen.end.length);
    struct kv_query query = {.kind = KV_QUERY_RANGE, .revision = chosen.revision};
    made->gathering = gathering_of(keys_first_terms(chosen.flags), query,
                                   keys_bounds(key, &chosen, made->end), &chosen, made->room);
    code = turn_page(made);
    if (code == BATON_OK)
        *range = made;
    else
        baton_kv_range_close(made);
    return code;
}

void baton_kv_range_close(struct baton_kv_range *range)
{
    if (range != NULL)
        found_free(&range->page);
    free(range);
}

enum baton_code baton_kv_range_next(struct baton_kv_range *range, const struct baton_kv **found)
{
    if (range == NULL)
        return BATON_INVALID;
    if (found == NULL)
        return refuse_null(range->client);
    if (range->has_gap)
        return handle_fail(range->client, BATON_NO_RESOURCES, "keys were lost: open another range");
    while (range->given == range->page.result.key_count) {
        if (range->gathering.pager.is_over)
            return BATON_END;
        enum baton_code code = turn_page(range);
        if (code != BATON_OK)
            return code;
    }
    *found = range->page.keys[range->given++];
    return BATON_OK;
}

const struct baton_kv_result *baton_kv_range_result(const struct baton_kv_range *range)
{
    return range != NULL ? &range->result : NULL;
}

enum baton_code baton_kv_get_summary(struct baton *client, const struct baton_kv_options *options,
                                     const struct baton_kv_summary **summary)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (summary == NULL)
        return refuse_null(client);
    struct baton_kv_options chosen;
    enum baton_code code = keys_refuse(client, keys_take_options(options, BATON_KV_STALE, &chosen));
    if (code == BATON_OK)
        code = keys_lookup(client, keys_first_terms(chosen.flags),
                           (struct kv_query){.kind = KV_QUERY_SUMMARY}, (struct kv_bounds){0});
    if (code != BATON_OK)
        return code;
    const struct kv_answer *answer = keys_answer(client);
    const struct kv_summary *sizes = (const void *)(answer + 1);
    client->keys.summary = (struct baton_kv_summary){
        .revision = answer->latest,
        .oldest = answer->compacted > 0 ? answer->compacted : 1,
        .keys = sizes->keys,
        .leases = sizes->leases,
        .bytes = sizes->bytes,
        .live_bytes = sizes->live_bytes,
        .limit_bytes = sizes->limit_bytes,
    };
    *summary = &client->keys.summary;
    return BATON_OK;
}
