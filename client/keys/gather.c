#include "client/keys/gather.h"

#include <inttypes.h>
#include <stdlib.h>

/* False if memory ran out. */
static bool found_add(struct found *found, const struct kv_item *item)
{
    if (found->result.key_count == found->capacity) {
        size_t capacity = max_u64(2 * found->capacity, 4);
        void *keys = reallocarray((void *)found->keys, capacity, sizeof(struct baton_kv *));
        if (keys == NULL)
            return false;
        found->keys = keys;
        found->capacity = capacity;
    }
    found->result.keys = (const struct baton_kv *const *)found->keys;
    size_t length = (size_t)item->key_length + item->value_length;
    struct baton_kv *copy = malloc(sizeof *copy + length);
    if (copy == NULL)
        return false;
    const uint8_t *bytes = memcpy(copy + 1, kv_item_key(item).data, length);
    *copy = keys_present(item);
    copy->key.data = bytes;
    copy->value.data = bytes + item->key_length;
    found->keys[found->result.key_count++] = copy;
    return true;
}

enum baton_code keys_make_room(struct baton *client)
{
    struct keys_state *keys = &client->keys;
    if (keys->command == NULL)
        keys->command = malloc(KV_MAX_COMMAND_BYTES + KV_MAX_KEY_BYTES);
    if (keys->command == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room to put a command together");
    keys->room = keys->command + KV_MAX_COMMAND_BYTES;
    return BATON_OK;
}

enum baton_code keys_fail_garbled(struct baton *client)
{
    struct failure failure = {CAUSE_GARBLED, client->session.query.member};
    return handle_explain(client, BATON_UNAVAILABLE, failure);
}

struct gathering gathering_of(const struct lookup_terms *terms, struct kv_query query,
                              struct kv_bounds bounds, const struct baton_kv_options *options,
                              uint8_t *room)
{
    uint64_t flags = options->flags;
    if ((flags & BATON_KV_KEYS_ONLY) != 0 && options->sort_by != BATON_KV_VALUE)
        query.flags |= KV_KEYS_ONLY;
    if ((flags & BATON_KV_COUNT) != 0)
        query.flags |= KV_COUNT;
    if ((flags & BATON_KV_COUNT_ONLY) != 0)
        query.flags |= KV_COUNT | KV_COUNT_ONLY;
    struct gathering gathering = {
        .pager = {.query = query, .bounds = bounds},
        .has_terms = terms != NULL,
        .flags = flags,
        .limit = options->limit,
        .sort_by = (enum baton_kv_field)options->sort_by,
    };
    if (terms != NULL)
        gathering.terms = *terms;
    gathering.pager.room = room;
    gathering.pager.filter = (struct kv_filter){options->min_created, options->max_created,
                                                options->min_modified, options->max_modified};
    gathering.pager.limit = gathering_sorts(&gathering) ? 0 : options->limit;
    return gathering;
}

enum baton_code gather_page(struct baton *client, struct gathering *gathering, struct found *found)
{
    struct kv_pager *pager = &gathering->pager;
    enum baton_code code = keys_lookup(client, gathering->has_terms ? &gathering->terms : NULL,
                                       kv_pager_query(pager), pager->bounds);
    if (code != BATON_OK)
        return code;
    if (!kv_pager_take_page(pager, keys_answer(client)))
        return keys_fail_garbled(client);
    /* The next page may come from a member that is further behind. */
    gathering->terms = keys_terms(client);
    gathering->has_terms = true;
    if (pager->revision > gathering->terms.revision)
        gathering->terms.revision = pager->revision;

    for (const struct kv_item *item; (item = kv_pager_next(pager)) != NULL;) {
        if (!found_add(found, item))
            return handle_fail(client, BATON_NO_RESOURCES, "no room for the keys that were read");
    }
    bool counts = (gathering->flags & (BATON_KV_COUNT | BATON_KV_COUNT_ONLY)) != 0;
    found->result.revision = pager->revision;
    found->result.count = counts ? pager->total : 0;
    found->result.more |= pager->has_more;
    return BATON_OK;
}

static int compare_field(const struct baton_kv *a, const struct baton_kv *b,
                         enum baton_kv_field field)
{
    switch (field) {
    case BATON_KV_VERSION:
        return THREE_WAY(a->version, b->version);
    case BATON_KV_CREATED:
        return THREE_WAY(a->created, b->created);
    case BATON_KV_MODIFIED:
        return THREE_WAY(a->modified, b->modified);
    case BATON_KV_LEASE:
        return THREE_WAY(a->lease, b->lease);
    case BATON_KV_VALUE:
        return kv_span_compare(span_of(a->value), span_of(b->value));
    default:
        return kv_span_compare(span_of(a->key), span_of(b->key));
    }
}

static int compare_keys(const void *first, const void *second, void *context)
{
    const struct gathering *gathering = context;
    const struct baton_kv *a = *(const struct baton_kv *const *)first;
    const struct baton_kv *b = *(const struct baton_kv *const *)second;
    int order = (gathering->flags & BATON_KV_DESCENDING) != 0
                    ? compare_field(b, a, gathering->sort_by)
                    : compare_field(a, b, gathering->sort_by);
    return order != 0 ? order : compare_field(a, b, BATON_KV_KEY);
}

static void sort_and_cut(struct gathering *gathering, struct found *found)
{
    size_t count = found->result.key_count;
    if (count > 1)
        qsort_r((void *)found->keys, count, sizeof(struct baton_kv *), compare_keys, gathering);
    if (gathering->limit != 0 && count > gathering->limit) {
        found_cut(found, gathering->limit);
        found->result.more = true;
    }
}

enum baton_code gather_all(struct baton *client, struct gathering *gathering, struct found *found)
{
    while (!gathering->pager.is_over) {
        enum baton_code code = gather_page(client, gathering, found);
        if (code != BATON_OK)
            return code;
        bool is_crowded = gathering->limit != 0 && found->result.key_count / 2 >= gathering->limit;
        if (gathering_sorts(gathering) && (is_crowded || gathering->pager.is_over))
            sort_and_cut(gathering, found);
    }
    /* Values may have been read only to sort by. */
    for (size_t i = 0; (gathering->flags & BATON_KV_KEYS_ONLY) != 0 && i < found->result.key_count;
         i++)
        found->keys[i]->value.length = 0;
    return BATON_OK;
}

static enum baton_code gather_op(struct baton *client, const struct lookup_terms *terms,
                                 const struct kv_details *details, struct kv_step step,
                                 const struct baton_kv_options *options, struct found *found)
{
    struct kv_query query;
    struct kv_bounds bounds;
    enum kv_code code = kv_details_query(details, step, &query, &bounds);
    if (code != KV_OK)
        return keys_fail(client, code);
    struct gathering gathering = gathering_of(terms, query, bounds, options, client->keys.room);
    return gather_all(client, &gathering, found);
}

enum baton_code gather_step(struct baton *client, const struct lookup_terms *terms,
                            const struct kv_details *details, struct kv_step step,
                            const struct baton_kv_options *options, struct found *found)
{
    static const struct baton_kv_options count_only = {.flags = BATON_KV_COUNT_ONLY};
    struct baton_kv_result *result = &found->result;
    bool wants_previous = (options->flags & BATON_KV_PREVIOUS) != 0;
    enum baton_code code = BATON_OK;
    if (step.op->kind == KV_OP_RANGE)
        return gather_op(client, terms, details, step, options, found);
    if (wants_previous && details->wrote)
        code = gather_op(client, terms, details, step, options, found);

    if (step.op->kind == KV_OP_TXN)
        result->succeeded = step.holds;
    else if (step.op->kind == KV_OP_DELETE && wants_previous)
        result->count = result->key_count;
    else if (step.op->kind == KV_OP_DELETE && kv_details_know_count(details))
        result->count = details->deleted;
    else if (step.op->kind == KV_OP_DELETE)
        code = gather_op(client, terms, details, step, &count_only, found);
    result->revision = details->revision;
    return code;
}

enum baton_code keys_fail_applied(struct baton *client, int64_t revision)
{
    struct error cause = client->message;
    return handle_fail(client, BATON_OUTCOME_UNKNOWN,
                       "the change was applied, at revision %" PRId64
                       ", but what it found could not be read: %s",
                       revision, cause.text);
}
