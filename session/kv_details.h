/*
 * What each op of a change did. The leader's reply has only the outcome, and the rest follows from
 * the store's history. This says which lookups tell it, and the caller makes them:
 *
 *   1. if kv_details_lack_path(), one for kv_details_path_query(), and then
 *   2. for each op from kv_details_next() whose keys it wants, a pager with kv_details_query().
 *
 * Their terms are the reply's lineage and revision, or for a read those of a KEYS_SYNC.
 */
#ifndef BATON_SESSION_KV_DETAILS_H
#define BATON_SESSION_KV_DETAILS_H

#include "common/wire/kv_encode.h"
#include "common/wire/request.h"

/* An op that ran. */
struct kv_step {
    const struct kv_op *op;
    uint32_t number;
    bool holds; /* a transaction's comparisons */
};

struct kv_details {
    struct kv_span ops; /* the command, without its header */
    uint32_t op_count;
    int64_t revision; /* the store's after it. A read gets it with its path */
    uint64_t deleted;
    bool is_read;
    bool wrote;
    bool has_path;
    uint32_t deletes; /* that ran */
    size_t next_at;
    uint32_t next_number;
    uint8_t path[KV_MAX_OPS];
};

/*
 * `command` is a well-formed KV_CHANGE, and must stay. `outcome` is its reply, with KV_OK; or NULL
 * for a transaction with no put or delete, which is never sent.
 */
void kv_details_init(struct kv_details *details, struct kv_span command,
                     const struct reply *outcome);

static inline bool kv_details_lack_path(const struct kv_details *details)
{
    return !details->has_path;
}

/* Its key is `details->ops`. */
struct kv_query kv_details_path_query(const struct kv_details *details);

/* Takes a whole answer with KV_OK. False if it makes no sense. */
bool kv_details_take_path(struct kv_details *details, const struct kv_answer *answer);

/* False after the last. It skips comparisons. */
bool kv_details_next(struct kv_details *details, struct kv_step *step);

/* Whether every delete that ran took `details->deleted` keys, so that none need be counted. */
static inline bool kv_details_know_count(const struct kv_details *details)
{
    return details->deletes <= 1 || details->deleted == 0;
}

/* For the keys that a put, a delete or a range found, just before it ran. */
enum kv_code kv_details_query(const struct kv_details *details, struct kv_step step,
                              struct kv_query *query, struct kv_bounds *bounds);

#endif
