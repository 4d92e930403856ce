/* The public calls on leases that are only an id. */
#include <stdlib.h>

#include "client/keys/gather.h"

enum baton_code baton_kv_grant(struct baton *client, uint64_t ttl_ns, int64_t *lease)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (lease == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the lease");
    if (ttl_ns < KV_MIN_TTL_NS || ttl_ns > KV_MAX_TTL_NS)
        return keys_fail(client, KV_BAD_TTL);
    int64_t id;
    if (keys_draw_lease(client, &id) != BATON_OK)
        return BATON_NO_RESOURCES;
    struct kv_order order = kv_encode_order(KV_GRANT, id, ttl_ns);
    enum baton_code code = keys_command(client, &order, sizeof order, NULL);
    if (code == BATON_OK)
        *lease = id;
    return code;
}

/* Zero stands for no lease in a put, so none has that id. */
static enum baton_code check_lease(struct baton *client, int64_t lease)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    return lease != 0 ? BATON_OK : keys_fail(client, KV_NO_LEASE);
}

enum baton_code baton_kv_renew(struct baton *client, int64_t lease)
{
    enum baton_code code = check_lease(client, lease);
    return code == BATON_OK ? keys_ask(client, KEYS_RENEW, lease, NULL) : code;
}

enum baton_code baton_kv_revoke(struct baton *client, int64_t lease)
{
    struct kv_order order = kv_encode_order(KV_REVOKE, lease, 0);
    enum baton_code code = check_lease(client, lease);
    return code == BATON_OK ? keys_command(client, &order, sizeof order, NULL) : code;
}

/* Its keys go to the handle's result. */
static enum baton_code read_lease(struct baton *client, int64_t lease, bool with_keys,
                                  uint64_t *ttl_ns)
{
    struct keys_state *keys = &client->keys;
    struct baton_kv_options options = {.flags =
                                           with_keys ? BATON_KV_KEYS_ONLY : BATON_KV_COUNT_ONLY};
    struct kv_query query = {.kind = KV_QUERY_LEASE, .number = lease};
    struct gathering gathering =
        gathering_of(NULL, query, (struct kv_bounds){0}, &options, keys->room);
    found_clear(&keys->found);
    enum baton_code code = gather_all(client, &gathering, &keys->found);
    *ttl_ns = gathering.pager.total;
    return code;
}

enum baton_code baton_kv_get_lease(struct baton *client, int64_t lease, int with_keys,
                                   const struct baton_kv_lease **found)
{
    enum baton_code code = check_lease(client, lease);
    if (code != BATON_OK)
        return code;
    if (found == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the lease");
    uint64_t ttl_ns = 0;
    struct reply left;
    code = keys_make_room(client);
    if (code == BATON_OK)
        code = read_lease(client, lease, with_keys != 0, &ttl_ns);
    if (code == BATON_OK)
        code = keys_ask(client, KEYS_TIME_LEFT, lease, &left);
    if (code != BATON_OK)
        return code;
    const struct baton_kv_result *keys = &client->keys.found.result;
    client->keys.lease =
        (struct baton_kv_lease){lease, ttl_ns, left.amount, keys->key_count, keys->keys};
    *found = &client->keys.lease;
    return BATON_OK;
}

static enum baton_code add_leases(struct baton *client, size_t *count)
{
    struct kv_items items = kv_items_of(keys_answer(client));
    int64_t *leases = reallocarray(client->keys.leases, *count + items.left + 1, sizeof *leases);
    if (leases == NULL)
        return handle_fail(client, BATON_NO_RESOURCES, "no room for the list of leases");
    client->keys.leases = leases;
    while (items.left > 0)
        leases[(*count)++] = kv_items_next(&items)->lease;
    return BATON_OK;
}

enum baton_code baton_kv_list_leases(struct baton *client, const int64_t **leases, size_t *count)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (leases == NULL || count == NULL)
        return handle_fail(client, BATON_INVALID, "there is nowhere to put the leases");
    struct kv_query query = {.kind = KV_QUERY_LEASES, .number = INT64_MIN};
    struct lookup_terms terms;
    size_t listed = 0;
    enum baton_code code = keys_sync(client, &terms);
    while (code == BATON_OK) {
        code = keys_lookup(client, &terms, query, (struct kv_bounds){0});
        if (code == BATON_OK)
            code = add_leases(client, &listed);
        if (code != BATON_OK || (keys_answer(client)->flags & KV_MORE) == 0)
            break;
        int64_t last = listed > 0 ? client->keys.leases[listed - 1] : INT64_MAX;
        if (last < query.number || last == INT64_MAX)
            return keys_fail_garbled(client);
        query.number = last + 1;
    }
    if (code == BATON_OK) {
        *leases = client->keys.leases;
        *count = listed;
    }
    return code;
}
