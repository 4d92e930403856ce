/* Which of a transaction's ops run. As in etcd, even nested comparisons see none of its writes. */
#ifndef BATON_KV_PATH_H
#define BATON_KV_PATH_H

#include "kv/keys.h"
#include "kv/plan.h"

struct path {
    uint32_t next;    /* the op to look at */
    uint32_t passed;  /* of its comparisons */
    bool has_met_key; /* in the range of the one after those */
    struct bookmark bookmark;
    uint8_t marks[KV_MAX_OPS]; /* as KV_QUERY_PATH answers them */
};

/* For one that is all zero, or was used before. */
void kv_path_begin(struct path *path, const struct plan *plan);

/* True once the marks are complete. */
bool kv_path_judge(struct path *path, const struct plan *plan, const struct keys *keys,
                   int64_t revision, uint64_t *budget);

#endif
