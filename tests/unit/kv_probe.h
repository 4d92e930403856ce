/* Random queries that run in slices, and whose answers are held to the model. */
#ifndef BATON_TESTS_UNIT_KV_PROBE_H
#define BATON_TESTS_UNIT_KV_PROBE_H

#include "tests/unit/kv_model.h"

struct probe {
    struct kv_search *search; /* NULL between queries */
    struct kv_query query;
    struct model_range range;
    struct model_change txn;
    int64_t first_latest; /* the model's, when it first ran */
    int64_t first_compacted;
    int seen; /* a watch's: changes in its revision that it has been given */
};

/* How many of each kind were answered without an error. */
extern uint64_t probes_answered[KV_QUERY_SUMMARY + 1];

/* One slice. The model must be where the store's last finished command left it. */
void probe_step(struct probe *probe, struct kv *kv, const struct model *model, bool is_applying);

void probe_stop(struct probe *probe);

#endif
