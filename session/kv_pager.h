/* Reads a range, or a lease's keys, page by page. The caller makes the lookups. */
#ifndef BATON_SESSION_KV_PAGER_H
#define BATON_SESSION_KV_PAGER_H

#include "common/wire/kv_encode.h"

/* Zero is no bound. */
struct kv_filter {
    int64_t min_created;
    int64_t max_created;
    int64_t min_modified;
    int64_t max_modified;
};

struct kv_pager {
    /* The caller sets these, and zeroes the rest. */
    struct kv_query query;
    struct kv_bounds bounds;
    struct kv_filter filter;
    uint64_t limit; /* of keys that pass the filter, or zero */
    uint8_t *room;  /* KV_MAX_KEY_BYTES, for where the next page begins */

    /* The first page sets these. */
    int64_t revision;
    uint64_t total;

    struct kv_items page;
    uint64_t pages;
    uint64_t taken;
    bool is_over;  /* there is no page after this */
    bool has_more; /* the limit has left a key out */
};

/* For the next page, with the pager's `bounds`. */
struct kv_query kv_pager_query(const struct kv_pager *pager);

/* Takes a whole answer with KV_OK, which must stay while it is read. False if it makes no sense. */
bool kv_pager_take_page(struct kv_pager *pager, const struct kv_answer *answer);

/* NULL at the end of the page. */
const struct kv_item *kv_pager_next(struct kv_pager *pager);

#endif
