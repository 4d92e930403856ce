/* Finds the ranges that have a key, among very many. */
#ifndef BATON_PORTS_ETCD_WATCHER_INDEX_H
#define BATON_PORTS_ETCD_WATCHER_INDEX_H

#include <bsd/sys/tree.h>

#include "common/wire/kv_encode.h"

struct interest {
    struct kv_bounds bounds;
    RB_ENTRY(interest) links;
    const struct interest *furthest; /* whose range ends last, of it and those below it */
};

RB_HEAD(interests, interest);

/* Starts zeroed. */
struct watcher_index {
    struct interests keys;
    struct interests ranges;
};

bool interest_has(const struct interest *interest, struct kv_span key);

void watcher_index_add(struct watcher_index *index, struct interest *interest);
void watcher_index_remove(struct watcher_index *index, struct interest *interest);

/* Any one, or NULL if it is empty. */
struct interest *watcher_index_any(const struct watcher_index *index);

/* `visit` must not change the index. */
void watcher_index_match(struct watcher_index *index, struct kv_span key,
                         void (*visit)(struct interest *interest));

#endif
