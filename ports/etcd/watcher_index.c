/* Ranges lie in an interval tree. Single keys lie apart, so that they cost no range anything. */
#include "ports/etcd/watcher_index.h"

#include "kv/support.h"

static struct range range_of(const struct interest *interest)
{
    const struct kv_bounds *bounds = &interest->bounds;
    return (struct range){{bounds->key.data, bounds->key.length},
                          {bounds->end.data, bounds->end.length}};
}

bool interest_has(const struct interest *interest, struct kv_span key)
{
    return range_has(range_of(interest), (struct bytes){key.data, key.length});
}

static bool ends_before(const struct interest *interest, struct kv_span key)
{
    return range_ends_before(range_of(interest), (struct bytes){key.data, key.length});
}

static int compare_interests(const struct interest *a, const struct interest *b)
{
    int order = kv_span_compare(a->bounds.key, b->bounds.key);
    return order != 0 ? order : THREE_WAY((uintptr_t)a, (uintptr_t)b);
}

static const struct interest *further(const struct interest *a, const struct interest *child)
{
    if (child == NULL)
        return a;
    const struct interest *b = child->furthest;
    struct kv_span end = b->bounds.end;
    bool is_open = end.length == 1 && *(const uint8_t *)end.data == 0;
    return is_open || ends_before(a, end) ? b : a;
}

/* libbsd calls this wherever it has changed a subtree, but not always for the nodes above. */
static void find_furthest(struct interest *node)
{
    for (; node != NULL && node->bounds.end.length > 0; node = RB_PARENT(node, links))
        node->furthest = further(further(node, RB_LEFT(node, links)), RB_RIGHT(node, links));
}

#undef RB_AUGMENT
#define RB_AUGMENT(node) find_furthest(node)
GENERATE_TREE(interests, interest, links, compare_interests)

static struct interests *tree_for(struct watcher_index *index, const struct interest *interest)
{
    return interest->bounds.end.length > 0 ? &index->ranges : &index->keys;
}

void watcher_index_add(struct watcher_index *index, struct interest *interest)
{
    interest->furthest = interest;
    RB_INSERT(interests, tree_for(index, interest), interest);
}

void watcher_index_remove(struct watcher_index *index, struct interest *interest)
{
    RB_REMOVE(interests, tree_for(index, interest), interest);
}

struct interest *watcher_index_any(const struct watcher_index *index)
{
    return !RB_EMPTY(&index->keys) ? RB_ROOT(&index->keys) : RB_ROOT(&index->ranges);
}

/* NOLINTBEGIN(misc-no-recursion): the trees are balanced */

static void match_ranges(struct interest *node, struct kv_span key,
                         void (*visit)(struct interest *interest))
{
    for (; node != NULL && !ends_before(node->furthest, key); node = RB_RIGHT(node, links)) {
        match_ranges(RB_LEFT(node, links), key, visit);
        if (kv_span_compare(key, node->bounds.key) < 0)
            return;
        if (!ends_before(node, key))
            visit(node);
    }
}

static void match_keys(struct interest *node, struct kv_span key,
                       void (*visit)(struct interest *interest))
{
    while (node != NULL) {
        int order = kv_span_compare(key, node->bounds.key);
        if (order == 0) {
            match_keys(RB_LEFT(node, links), key, visit);
            visit(node);
        }
        node = order < 0 ? RB_LEFT(node, links) : RB_RIGHT(node, links);
    }
}

/* NOLINTEND(misc-no-recursion) */

void watcher_index_match(struct watcher_index *index, struct kv_span key,
                         void (*visit)(struct interest *interest))
{
    match_keys(RB_ROOT(&index->keys), key, visit);
    match_ranges(RB_ROOT(&index->ranges), key, visit);
}
