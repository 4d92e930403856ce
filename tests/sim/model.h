/*
 * What the key store must be, worked out naively from the ledger's committed records.
 *
 * A real store runs beside it, never saved or restored. The model takes from that only whether a
 * command was let through and which leases have ended, and judges both.
 */
#ifndef BATON_TESTS_SIM_MODEL_H
#define BATON_TESTS_SIM_MODEL_H

#include "common/wire/kv_encode.h"
#include "kv/store.h"
#include "tests/sim/ledger.h"

/* Keys are numbered in their order: first a contender's for each lease, and then the plain ones. */
#define MODEL_LEASES 48
#define MODEL_KEYS (MODEL_LEASES + 6)
#define MODEL_DEEDS 400 /* for each client */
#define MODEL_EVENTS 4096
#define MODEL_LOCK "L"
#define MODEL_COMMAND_BYTES 704

struct world;

enum deed_kind {
    DEED_PUT,
    DEED_SWAP, /* puts `key` and the next, if the first was last changed at `revision` */
    DEED_CONTEND,
    DEED_DELETE, /* from `key` up to `end` */
    DEED_GRANT,
    DEED_REVOKE,
    DEED_COMPACT,
};

/* A client's command. */
struct deed {
    enum deed_kind kind;
    int key;
    int end;
    int lease; /* or zero */
    int64_t revision;
    uint64_t value; /* its first eight bytes, which no other has */
    uint32_t value_length;
    bool finished; /* these two are as in struct attempt */
    bool refused;
    bool is_done;
    struct kv_outcome outcome;
};

struct model_version {
    int64_t modified;
    int64_t created; /* zero for a deletion */
    int64_t version;
    const struct deed *put;
    int key;
};

struct model_lease {
    uint64_t ttl_ns;
    uint64_t certain_until_ns; /* as its holder may believe, in true time */
    uint64_t expired_ns;
    uint64_t era; /* in which it was asked for */
    bool exists;
    bool is_abandoned;
};

struct model {
    struct kv *store;
    uint64_t store_id;
    const struct ledger_record *at;
    uint64_t rebuilds; /* counts the recoveries that have undone something */
    int64_t revision;
    uint64_t era;
    int64_t given;      /* the highest revision ever */
    int64_t lost;       /* and the highest before the latest recovery */
    int64_t void_below; /* tokens */
    uint64_t jumped_ns;
    struct model_version keys[MODEL_KEYS];
    struct model_version events[MODEL_EVENTS];
    size_t event_count;
    struct model_lease leases[MODEL_LEASES];
    int lease_count;
    struct deed deeds[LEDGER_CLIENTS / 2][MODEL_DEEDS];
    size_t command_length;
    alignas(8) uint8_t command[MODEL_COMMAND_BYTES];
};

/* Catches up with the ledger's tip. */
void model_follow(struct world *world);
void model_free(struct model *model);

/* A key's name, in `room`. MODEL_KEYS is behind the last. */
struct kv_span model_key_name(int key, uint8_t room[4]);
int model_key_number(struct kv_span name);

struct model_version model_version_at(const struct model *model, int key, int64_t revision);

/* The token that held the lock then, or zero. */
int64_t model_holder_at(const struct model *model, int64_t revision);

bool model_matches(const struct model_version *version, const struct kv_item *item);

/* A holder has been told that the lease lasts until then. */
void model_promise(struct world *world, int lease, uint64_t until_ns);

#endif
