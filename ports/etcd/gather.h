/* Reads a range, page by page, into the call's arena. */
#ifndef BATON_PORTS_ETCD_GATHER_H
#define BATON_PORTS_ETCD_GATHER_H

#include <bsd/sys/tree.h>

#include "ports/etcd/messages.h"
#include "ports/etcd/search.h"

/* Its owner fills in the search's call and freshness, and `done`. It can be used again. */
struct gather {
    struct search search; /* first, so that its callback can find the rest */
    void (*done)(struct gather *gather);

    Etcd__RangeResponse response; /* but for its header */
    int64_t latest;               /* the store's revision at the first page */

    const Etcd__RangeRequest *request;
    struct kv_pager pager;
    RB_HEAD(ranking, ranked) ranking; /* the best so far, if the keys' own order is not wanted */
    size_t ranked_count;
    size_t ranked_bytes;
};

/* `query` and `bounds` say what is read, and `request` what of it is wanted. It must stay. */
void gather_start(struct gather *gather, struct kv_query query, struct kv_bounds bounds,
                  const Etcd__RangeRequest *request);

/* When its call ends. */
void gather_stop(struct gather *gather);

#endif
