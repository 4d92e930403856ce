/* What all the key store's files use: trees, memory, budgets and ranges of bytes. */
#ifndef BATON_KV_SUPPORT_H
#define BATON_KV_SUPPORT_H

#include <bsd/sys/tree.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/bounds.h"

/* RB_GENERATE_STATIC needs __unused, which libbsd leaves undefined since glibc has such fields. */
#define GENERATE_TREE(name, type, field, compare) \
    RB_GENERATE_INTERNAL(name, type, field, compare, __attribute__((unused)) static)

#define BYTES_PER_UNIT 256

static inline void *or_abort(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

/*
 * glibc merges and sorts freed blocks only when a large one is asked for. After a million frees
 * that takes tens of milliseconds, so whoever frees many has it done as it goes.
 */
static inline void settle_heap(void)
{
    void *volatile block = malloc(4 * KIB);
    free(block);
}

/* For one step of work, which also copied or compared so many bytes. */
static inline void spend(uint64_t *budget, uint64_t bytes)
{
    *budget -= min_u64(*budget, 1 + bytes / BYTES_PER_UNIT);
}

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
    return a + min_u64(b, UINT64_MAX - a);
}

static inline uint64_t subtract_saturating(uint64_t a, uint64_t b)
{
    return a - min_u64(a, b);
}

struct bytes {
    const uint8_t *data;
    size_t length;
};

static inline int bytes_compare(struct bytes a, struct bytes b)
{
    size_t shared = min_u64(a.length, b.length);
    int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;
    return order != 0 ? order : THREE_WAY(a.length, b.length);
}

/* Gives the end of the copy. */
static inline uint8_t *bytes_copy(uint8_t *target, struct bytes bytes)
{
    if (bytes.length > 0)
        memcpy(target, bytes.data, bytes.length);
    return target + bytes.length;
}

/* As common/wire/kv.h defines it. */
struct range {
    struct bytes key;
    struct bytes end;
};

static inline bool range_ends_before(struct range range, struct bytes key)
{
    if (range.end.length == 0)
        return bytes_compare(key, range.key) > 0;
    bool is_endless = range.end.length == 1 && range.end.data[0] == 0;
    return !is_endless && bytes_compare(key, range.end) >= 0;
}

static inline bool range_has(struct range range, struct bytes key)
{
    return bytes_compare(key, range.key) >= 0 && !range_ends_before(range, key);
}

#endif
