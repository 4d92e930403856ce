/* The parts of a handle that serve lookups and keys. Buffers are allocated at their first use. */
#ifndef BATON_CLIENT_KEYS_STATE_H
#define BATON_CLIENT_KEYS_STATE_H

#include <baton.h>

#include "common/wire/request.h"

enum lookup_stage {
    LOOKUP_IDLE,
    LOOKUP_UNSYNCED, /* it needs terms from the leader */
    LOOKUP_SYNCING,
    LOOKUP_ASKING,
};

struct lookup_state {
    enum lookup_stage stage;
    struct request request;
    struct lookup_terms *terms; /* the request's payload: any query follows them */
    void *answer;
    bool has_own_terms;
    uint64_t give_up_ns;
};

/* A result, and the keys that it owns. */
struct found {
    struct baton_kv_result result;
    struct baton_kv **keys;
    size_t capacity;
};

/* Frees all but the first `count` keys. */
void found_cut(struct found *found, size_t count);

/* Both zero the result too. The first keeps its room. */
void found_clear(struct found *found);
void found_free(struct found *found);

struct keys_state {
    uint8_t *command; /* where one is put together */
    uint8_t *room;    /* behind it: KV_MAX_KEY_BYTES */
    struct found found;
    struct baton_kv key;
    struct baton_kv_summary summary;
    struct baton_kv_lease lease;
    int64_t *leases;
    struct users_view *users;
};

void keys_free(struct lookup_state *lookup, struct keys_state *keys);

#endif
