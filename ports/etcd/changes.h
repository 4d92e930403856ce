/* The items of a watch's answers, as changes. */
#ifndef BATON_PORTS_ETCD_CHANGES_H
#define BATON_PORTS_ETCD_CHANGES_H

#include "common/wire/kv_encode.h"

struct change {
    const struct kv_item *item;
    const struct kv_item *previous; /* or NULL */
};

/* `changes` has room for one for each item. Gives how many of them lie before that revision. */
static inline size_t changes_read(struct kv_items items, int64_t before, struct change *changes)
{
    size_t count = 0;
    const struct kv_item *previous = NULL;
    for (const struct kv_item *item; (item = kv_items_next(&items)) != NULL;) {
        bool is_previous = (item->flags & KV_IS_PREVIOUS) != 0;
        if (!is_previous && item->modified < before)
            changes[count++] = (struct change){item, previous};
        previous = is_previous ? item : NULL;
    }
    return count;
}

static inline bool change_is_deletion(struct change change)
{
    return (change.item->flags & KV_IS_DELETION) != 0;
}

#endif
