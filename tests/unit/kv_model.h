/* A naive key store, which copies all its few keys for each revision, and random changes for it. */
#ifndef BATON_TESTS_UNIT_KV_MODEL_H
#define BATON_TESTS_UNIT_KV_MODEL_H

#include "tests/unit/kv_support.h"

#define MODEL_KEYS 12
#define MODEL_LEASES 4
#define MODEL_OPS 96
#define MODEL_REVISIONS 1024

/* In order. Four of them contend for the lock "l". */
extern const char *const model_names[MODEL_KEYS];

uint64_t model_random(uint64_t below);
void model_seed(uint64_t seed);

/* From key `first` up to but not including `end`, which may be MODEL_KEYS, or -1 for one key. */
struct model_range {
    int first;
    int end;
};

struct model_range model_random_range(void);
struct kv_bounds model_bounds(struct model_range range);
bool model_range_has(struct model_range range, int key);
struct kv_span model_value(int value);

struct model_op {
    struct kv_op op;
    struct model_range range;
    int value;
    int parent; /* or -1 */
    bool is_success;
};

struct model_change {
    int count;
    struct model_op ops[MODEL_OPS];
};

struct model_key {
    int64_t version; /* zero if it does not exist */
    int64_t created;
    int64_t modified; /* also by a deletion */
    int64_t lease;
    int value;
    int op;
};

struct model_state {
    int64_t revision;
    struct model_key keys[MODEL_KEYS];
};

struct model {
    int64_t compacted;
    int64_t jumped;
    uint64_t ttl_ns[MODEL_LEASES + 1]; /* by id; zero if there is no such lease */
    bool is_void[MODEL_LEASES + 1];
    int latest;
    struct model_state states[MODEL_REVISIONS];
};

static inline const struct model_state *model_latest(const struct model *model)
{
    return &model->states[model->latest];
}

const struct model_state *model_at(const struct model *model, int64_t revision);

void model_random_change(const struct model *model, struct model_change *change);
void model_encode(const struct model_change *change, struct kv_encoder *encoder);
bool model_has_duplicate(const struct model_change *change);
void model_judge(const struct model_state *state, const struct model_change *change,
                 uint8_t *marks);

struct kv_outcome model_apply(struct model *model, const struct model_change *change, bool is_full);
struct kv_outcome model_order(struct model *model, struct kv_order order);
struct kv_summary model_summary(const struct model *model);

#endif
