#include "session/kv_pager.h"

static bool has_filter(const struct kv_filter *filter)
{
    return (filter->min_created | filter->max_created | filter->min_modified |
            filter->max_modified) != 0;
}

/* One key beyond the limit shows that there are more. */
struct kv_query kv_pager_query(const struct kv_pager *pager)
{
    struct kv_query query = pager->query;
    uint64_t left = pager->limit - pager->taken;
    if (pager->limit != 0 && left < UINT32_MAX && !has_filter(&pager->filter))
        query.limit = (uint32_t)left + 1;
    return query;
}

/* False if no key can lie behind that one. */
static bool go_behind(struct kv_pager *pager, struct kv_span key)
{
    if (key.length == KV_MAX_KEY_BYTES) {
        pager->bounds.key = kv_prefix_bounds(key, pager->room).end;
        return pager->bounds.key.data == pager->room;
    }
    memcpy(pager->room, key.data, key.length);
    pager->room[key.length] = 0;
    pager->bounds.key = (struct kv_span){pager->room, key.length + 1};
    return true;
}

static const struct kv_item *last_of(struct kv_items items)
{
    const struct kv_item *last = NULL;
    while (items.left > 0)
        last = kv_items_next(&items);
    return last;
}

/* Later pages stay at the first one's revision, and count nothing again. */
static void take_first_page(struct kv_pager *pager, const struct kv_answer *answer)
{
    pager->revision = answer->revision;
    pager->total = answer->total;
    if (pager->query.kind != KV_QUERY_RANGE)
        return;
    pager->query.flags = (uint16_t)((pager->query.flags & ~KV_COUNT) | KV_CONTINUES);
    if (pager->query.revision == 0)
        pager->query.revision = answer->revision;
}

bool kv_pager_take_page(struct kv_pager *pager, const struct kv_answer *answer)
{
    if (pager->pages++ == 0)
        take_first_page(pager, answer);
    pager->page = kv_items_of(answer);
    pager->is_over = (answer->flags & KV_MORE) == 0 || (pager->query.flags & KV_COUNT_ONLY) != 0;
    if (pager->is_over)
        return true;
    const struct kv_item *last = last_of(pager->page);
    if (last == NULL || kv_span_compare(kv_item_key(last), pager->bounds.key) < 0)
        return false;
    pager->is_over = !go_behind(pager, kv_item_key(last));
    return true;
}

static bool is_within(int64_t revision, int64_t min, int64_t max)
{
    return revision >= min && (max == 0 || revision <= max);
}

const struct kv_item *kv_pager_next(struct kv_pager *pager)
{
    const struct kv_filter *filter = &pager->filter;
    const struct kv_item *item;
    while ((item = kv_items_next(&pager->page)) != NULL) {
        if (!is_within(item->created, filter->min_created, filter->max_created) ||
            !is_within(item->modified, filter->min_modified, filter->max_modified))
            continue;
        if (pager->limit == 0 || pager->taken < pager->limit) {
            pager->taken++;
            return item;
        }
        pager->has_more = pager->is_over = true;
        pager->page.left = 0;
    }
    return NULL;
}
