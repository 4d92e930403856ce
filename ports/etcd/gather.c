#include "ports/etcd/gather.h"

#include "kv/support.h"

struct ranked {
    RB_ENTRY(ranked) links;
    const Etcd__RangeRequest *request;
    struct kv_item item; /* followed by its key and value */
};

static int compare_targets(const struct kv_item *a, const struct kv_item *b,
                           Etcd__RangeRequest__Target target)
{
    switch (target) {
    case ETCD__RANGE_REQUEST__TARGET__VERSION:
        return THREE_WAY(a->version, b->version);
    case ETCD__RANGE_REQUEST__TARGET__CREATE:
        return THREE_WAY(a->created, b->created);
    case ETCD__RANGE_REQUEST__TARGET__MOD:
        return THREE_WAY(a->modified, b->modified);
    case ETCD__RANGE_REQUEST__TARGET__VALUE:
        return kv_span_compare(kv_item_value(a), kv_item_value(b));
    default:
        return kv_span_compare(kv_item_key(a), kv_item_key(b));
    }
}

static bool descends(const Etcd__RangeRequest *request)
{
    return request->sort_order == ETCD__RANGE_REQUEST__ORDER__DESCEND;
}

static int compare_ranked(const struct ranked *a, const struct ranked *b)
{
    const Etcd__RangeRequest *request = a->request;
    int order = descends(request) ? compare_targets(&b->item, &a->item, request->sort_target)
                                  : compare_targets(&a->item, &b->item, request->sort_target);
    return order != 0 ? order : kv_span_compare(kv_item_key(&a->item), kv_item_key(&b->item));
}

GENERATE_TREE(ranking, ranked, links, compare_ranked)

static bool sorts(const Etcd__RangeRequest *request)
{
    return descends(request) || request->sort_target != ETCD__RANGE_REQUEST__TARGET__KEY;
}

static size_t ranked_size(const struct kv_item *item)
{
    return offsetof(struct ranked, item) + kv_item_size(item);
}

static void unrank(struct gather *gather, struct ranked *ranked)
{
    size_t size = ranked_size(&ranked->item);
    RB_REMOVE(ranking, &gather->ranking, ranked);
    gather->ranked_count--;
    gather->ranked_bytes -= size;
    *gather->search.call->arena.account -= size;
    free(ranked);
}

static void rank(struct gather *gather, const struct kv_item *item)
{
    size_t size = ranked_size(item);
    struct ranked *ranked = or_abort(malloc(size));
    ranked->request = gather->request;
    memcpy((uint8_t *)ranked + offsetof(struct ranked, item), item, kv_item_size(item));
    RB_INSERT(ranking, &gather->ranking, ranked);
    gather->ranked_count++;
    gather->ranked_bytes += size;
    *gather->search.call->arena.account += size;
    int64_t limit = gather->request->limit;
    if (limit > 0 && gather->ranked_count > (uint64_t)limit) {
        unrank(gather, RB_MAX(ranking, &gather->ranking));
        gather->response.more = true;
    }
}

static void keep(struct gather *gather, const struct kv_item *item)
{
    struct arena *arena = &gather->search.call->arena;
    Etcd__RangeResponse *response = &gather->response;
    Etcd__KeyValue *pair = arena_take(arena, sizeof *pair);
    *pair = key_value_of(item);
    pair->value.len = gather->request->keys_only ? 0 : pair->value.len;
    pair->key.data = arena_copy(arena, pair->key.data, pair->key.len + pair->value.len);
    pair->value.data = pair->key.data + pair->key.len;
    response->kvs = arena_grow(arena, response->kvs, response->n_kvs, sizeof(void *));
    response->kvs[response->n_kvs++] = pair;
}

static void conclude(struct gather *gather)
{
    for (struct ranked *best; (best = RB_MIN(ranking, &gather->ranking)) != NULL;) {
        keep(gather, &best->item);
        unrank(gather, best);
    }
    gather->response.more |= gather->pager.has_more;
    gather->response.count = (int64_t)gather->pager.total;
    gather->done(gather);
}

static void on_page(struct search *search, const struct kv_answer *answer)
{
    struct gather *gather = (struct gather *)search;
    if (gather->pager.pages == 0)
        gather->latest = answer->latest;
    if (!search_turn_page(search, &gather->pager, answer))
        return;
    for (const struct kv_item *item; (item = kv_pager_next(&gather->pager)) != NULL;)
        (sorts(gather->request) ? rank : keep)(gather, item);
    if (gather->ranked_bytes > ETCD_MAX_RESPONSE_BYTES)
        call_finish(search->call, FAILURE_HUGE_RESPONSE);
    if (call_is_overdrawn(search->call))
        return;
    if (gather->pager.is_over)
        conclude(gather);
    else
        search_page(search, &gather->pager);
}

void gather_start(struct gather *gather, struct kv_query query, struct kv_bounds bounds,
                  const Etcd__RangeRequest *request)
{
    query.flags |= request->count_only ? KV_COUNT_ONLY : KV_COUNT;
    if (request->keys_only && request->sort_target != ETCD__RANGE_REQUEST__TARGET__VALUE)
        query.flags |= KV_KEYS_ONLY;
    gather->request = request;
    gather->response = (Etcd__RangeResponse)ETCD__RANGE_RESPONSE__INIT;
    gather->pager = (struct kv_pager){
        .query = query,
        .bounds = bounds,
        .filter = {request->min_create_revision, request->max_create_revision,
                   request->min_mod_revision, request->max_mod_revision},
        .limit = request->limit > 0 && !sorts(request) ? (uint64_t)request->limit : 0,
        .room = gather->pager.room,
    };
    gather->search.answered = on_page;
    search_page(&gather->search, &gather->pager);
}

void gather_stop(struct gather *gather)
{
    struct ranked *ranked = NULL;
    struct ranked *next = NULL;
    RB_FOREACH_SAFE (ranked, ranking, &gather->ranking, next)
        unrank(gather, ranked);
}
