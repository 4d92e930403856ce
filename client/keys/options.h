/* Checks what the public calls on keys are given. It needs no handle, since transactions have none.
 */
#ifndef BATON_CLIENT_KEYS_OPTIONS_H
#define BATON_CLIENT_KEYS_OPTIONS_H

#include "client/keys/calls.h"

/* What a call takes is a set of public flags and of these, which stand for fields. */
#define TAKES_LEASE ((uint64_t)1 << 32)
#define TAKES_END ((uint64_t)1 << 33)
#define TAKES_REVISION ((uint64_t)1 << 34)
#define TAKES_SELECTION ((uint64_t)1 << 35) /* a limit, an order and filters */

#define FOR_PUT (TAKES_LEASE | BATON_KV_KEEP_VALUE | BATON_KV_KEEP_LEASE)
#define FOR_BOUNDS (TAKES_END | BATON_KV_PREFIX)
#define FOR_RANGE                                                                          \
    (FOR_BOUNDS | TAKES_REVISION | TAKES_SELECTION | BATON_KV_KEYS_ONLY | BATON_KV_COUNT | \
     BATON_KV_COUNT_ONLY | BATON_KV_DESCENDING)

/* Nothing is wrong if the code is KV_OK. A text makes it BATON_INVALID, in those words. */
struct mistake {
    enum kv_code code;
    const char *text;
};

#define NO_MISTAKE ((struct mistake){KV_OK, NULL})

static inline struct mistake mistake_of(const char *text)
{
    return (struct mistake){KV_MALFORMED, text};
}

/* BATON_OK, or else it sets the message. */
static inline enum baton_code keys_refuse(struct baton *client, struct mistake mistake)
{
    if (mistake.code == KV_OK)
        return BATON_OK;
    return mistake.text != NULL ? handle_fail(client, BATON_INVALID, "%s", mistake.text)
                                : keys_fail(client, mistake.code);
}

struct mistake keys_take_options(const struct baton_kv_options *given, uint64_t takes,
                                 struct baton_kv_options *options);

/* The same for a call with a key, which it checks too, and with a value that may be empty. */
struct mistake keys_take_arguments(struct baton_item key, struct baton_item value,
                                   const struct baton_kv_options *given, uint64_t takes,
                                   struct baton_kv_options *options);

static inline struct kv_span span_of(struct baton_item item)
{
    return (struct kv_span){item.data, item.length};
}

/* For arguments that were taken. `room` is as long as the key. */
struct kv_bounds keys_bounds(struct baton_item key, const struct baton_kv_options *options,
                             uint8_t *room);

static inline uint8_t keys_put_flags(const struct baton_kv_options *options)
{
    return ((options->flags & BATON_KV_KEEP_VALUE) != 0 ? KV_KEEP_VALUE : 0) |
           ((options->flags & BATON_KV_KEEP_LEASE) != 0 ? KV_KEEP_LEASE : 0);
}

/* NULL, which has the leader asked, unless the flags say stale. */
static inline const struct lookup_terms *keys_first_terms(uint64_t flags)
{
    static const struct lookup_terms stale;
    return (flags & BATON_KV_STALE) != 0 ? &stale : NULL;
}

#endif
