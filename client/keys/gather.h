/* Turns the pages of a pager into a public result, in the order that was asked for. */
#ifndef BATON_CLIENT_KEYS_GATHER_H
#define BATON_CLIENT_KEYS_GATHER_H

#include "client/keys/options.h"
#include "session/kv_details.h"
#include "session/kv_pager.h"

static inline struct baton_kv keys_present(const struct kv_item *item)
{
    return (struct baton_kv){
        .key = {kv_item_key(item).data, item->key_length},
        .value = {kv_item_value(item).data, item->value_length},
        .created = item->created,
        .modified = item->modified,
        .version = item->version,
        .lease = item->lease,
    };
}

/* Allocates the handle's `command` and `room` if it has none yet. */
enum baton_code keys_make_room(struct baton *client);

enum baton_code keys_fail_garbled(struct baton *client);

struct gathering {
    struct kv_pager pager;
    struct lookup_terms terms;
    bool has_terms;
    uint64_t flags; /* these three are the caller's options */
    uint64_t limit;
    enum baton_kv_field sort_by;
};

/* `terms` is as for a lookup, and `room` as for a pager. The bounds must stay. */
struct gathering gathering_of(const struct lookup_terms *terms, struct kv_query query,
                              struct kv_bounds bounds, const struct baton_kv_options *options,
                              uint8_t *room);

/* Then no key's place is known before all have been read. */
static inline bool gathering_sorts(const struct gathering *gathering)
{
    return gathering->sort_by != BATON_KV_KEY || (gathering->flags & BATON_KV_DESCENDING) != 0;
}

/* Both add to what was found. */
enum baton_code gather_page(struct baton *client, struct gathering *gathering, struct found *found);
enum baton_code gather_all(struct baton *client, struct gathering *gathering, struct found *found);

/* Fills in the result of an op that ran. The handle has its room. */
enum baton_code gather_step(struct baton *client, const struct lookup_terms *terms,
                            const struct kv_details *details, struct kv_step step,
                            const struct baton_kv_options *options, struct found *found);

/* For a failure to gather a change's results, which must not pass for one of the change. */
enum baton_code keys_fail_applied(struct baton *client, int64_t revision);

#endif
