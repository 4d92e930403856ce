#include "session/kv_scan.h"

static bool has_filter(const struct kv_filter *filter)
{
    return (filter->min_created | filter->max_created | filter->min_modified |
            filter->max_modified) != 0;
}

/* One key beyond the limit shows that there are more. */
struct kv_query kv_scan_query(const struct kv_scan *scan)
{
    struct kv_query query = scan->query;
    uint64_t left = scan->limit - scan->taken;
    if (scan->limit != 0 && left < UINT32_MAX && !has_filter(&scan->filter))
        query.limit = (uint32_t)left + 1;
    return query;
}

/* False if no key can lie behind that one. */
static bool go_behind(struct kv_scan *scan, struct kv_span key)
{
    if (key.length == KV_MAX_KEY_BYTES) {
        scan->bounds.key = kv_prefix_bounds(key, scan->room).end;
        return scan->bounds.key.data == scan->room;
    }
    memcpy(scan->room, key.data, key.length);
    scan->room[key.length] = 0;
    scan->bounds.key = (struct kv_span){scan->room, key.length + 1};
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
static void take_first_page(struct kv_scan *scan, const struct kv_answer *answer)
{
    scan->revision = answer->revision;
    scan->total = answer->total;
    if (scan->query.kind != KV_QUERY_RANGE)
        return;
    scan->query.flags = (uint16_t)((scan->query.flags & ~KV_COUNT) | KV_CONTINUES);
    if (scan->query.revision == 0)
        scan->query.revision = answer->revision;
}

bool kv_scan_take_page(struct kv_scan *scan, const struct kv_answer *answer)
{
    if (scan->pages++ == 0)
        take_first_page(scan, answer);
    scan->page = kv_items_of(answer);
    scan->is_over = (answer->flags & KV_MORE) == 0 || (scan->query.flags & KV_COUNT_ONLY) != 0;
    if (scan->is_over)
        return true;
    const struct kv_item *last = last_of(scan->page);
    if (last == NULL || kv_span_compare(kv_item_key(last), scan->bounds.key) < 0)
        return false;
    scan->is_over = !go_behind(scan, kv_item_key(last));
    return true;
}

static bool is_within(int64_t revision, int64_t min, int64_t max)
{
    return revision >= min && (max == 0 || revision <= max);
}

const struct kv_item *kv_scan_next(struct kv_scan *scan)
{
    const struct kv_filter *filter = &scan->filter;
    const struct kv_item *item;
    while ((item = kv_items_next(&scan->page)) != NULL) {
        if (!is_within(item->created, filter->min_created, filter->max_created) ||
            !is_within(item->modified, filter->min_modified, filter->max_modified))
            continue;
        if (scan->limit == 0 || scan->taken < scan->limit) {
            scan->taken++;
            return item;
        }
        scan->has_more = scan->is_over = true;
        scan->page.left = 0;
    }
    return NULL;
}
