/* A transaction: txn.c builds it, and commit.c runs it. */
#ifndef BATON_CLIENT_KEYS_TXN_H
#define BATON_CLIENT_KEYS_TXN_H

#include "client/keys/gather.h"

/* There is one for each op, comparisons included, so a step's number is the op's. */
struct step {
    struct baton_kv_options options; /* its `end` is not kept */
    struct found found;
    bool ran;
};

enum txn_list {
    IN_COMPARISONS,
    IN_SUCCESSES,
    IN_FAILURES,
};

/* A transaction to which ops are still being added. */
struct txn_level {
    size_t offset; /* of its op in the command */
    enum txn_list list;
};

struct baton_txn {
    struct kv_encoder command;
    size_t data_bytes;
    struct step *steps;
    uint32_t step_count;
    uint32_t step_capacity;
    struct txn_level levels[KV_MAX_DEPTH];
    uint32_t depth;
    uint32_t deletes;
    bool writes;
    bool wants_details;
    bool lacks_memory;
    struct mistake mistake; /* the first */
};

#endif
