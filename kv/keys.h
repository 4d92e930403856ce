/* The keys in order, each with a chain of its versions, and scans of them as of any moment. */
#ifndef BATON_KV_KEYS_H
#define BATON_KV_KEYS_H

#include "kv/support.h"

struct key {
    RB_ENTRY(key) node;
    struct version *newest;
    uint32_t length;
    uint8_t writes; /* modulo 256: it spaces the landmarks */
    uint8_t bytes[];
};

/* A key has at most one in a revision. */
struct version {
    struct key *key;
    struct version *older;
    int64_t revision;
    int64_t created;
    int64_t number; /* etcd's version; zero for a deletion */
    int64_t lease;
    uint32_t length;
    uint16_t op; /* the one in its command that wrote it */
    bool is_landmark;
    uint8_t value[];
};

RB_HEAD(key_tree, key);
RB_HEAD(landmark_tree, landmark);

struct keys {
    struct key_tree live;
    /* Kept apart, or a busy lock or queue would be scanned through all its dead keys. */
    struct key_tree deleted;
    struct landmark_tree landmarks;
    int64_t last_deletion; /* its revision */
};

/* Sees the revisions before `revision`, and what the ops before `op` did in that one. */
struct moment {
    int64_t revision;
    uint64_t op;
};

static inline struct moment moment_after(int64_t revision)
{
    return (struct moment){revision, UINT64_MAX};
}

static inline struct bytes key_bytes(const struct key *key)
{
    return (struct bytes){key->bytes, key->length};
}

static inline struct bytes version_value(const struct version *version)
{
    return (struct bytes){version->value, version->length};
}

/* False for a deletion, and for NULL. */
static inline bool version_exists(const struct version *version)
{
    return version && version->number != 0;
}

/* Finds a deleted key too, while it has versions. */
struct key *kv_keys_find(const struct keys *keys, struct bytes name);

/* A new key must be given a version at once. */
struct key *kv_keys_obtain(struct keys *keys, struct bytes name);

/* Gives the key a newest version, with the revision, created, number, lease and op of `fields`. */
struct version *kv_keys_write(struct keys *keys, struct key *key, const struct version *fields,
                              struct bytes value);

/* Frees the version before this one, which must be its key's oldest. */
void kv_keys_drop_older(struct keys *keys, struct version *version);

/* Frees a key that has only a deletion left. */
void kv_keys_drop(struct keys *keys, struct key *key);

/* True once done. */
bool kv_keys_free(struct keys *keys, uint64_t *budget);

/* Where a scan goes on. All zero before it starts, and after it has ended. */
struct bookmark {
    uint8_t *key;
    size_t length;
};

void kv_bookmark_clear(struct bookmark *bookmark);

/* Good for one call into the store. The only change it allows is deleting the key just given. */
struct scan {
    const struct keys *keys;
    struct range range;
    struct moment moment;
    struct bookmark *bookmark;
    struct key *live;
    struct key *deleted;
};

struct scan kv_scan_open(const struct keys *keys, struct range range, struct moment moment,
                         struct bookmark *bookmark);

/* The next key that exists at the moment. NULL at the range's end, or the budget's. */
const struct version *kv_scan_step(struct scan *scan, uint64_t *budget);

/* True if it has reached the range's end. Otherwise the bookmark keeps its place. */
bool kv_scan_close(struct scan *scan);

#endif
