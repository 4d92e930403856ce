#include "client/remote/endpoint.h"

#include <string.h>

#define RESOLVE_EVERY_NS (30 * SECOND)
#define RESOLVE_AGAIN_NS (5 * SECOND) /* while the name has never resolved */
#define FIRST_PAUSE_NS (5 * MILLISECOND)
#define LONGEST_PAUSE_NS (200 * MILLISECOND)

void endpoint_set_places(struct endpoint *endpoint, const struct config_member *places,
                         size_t count)
{
    bool same = count == endpoint->place_count;
    for (size_t i = 0; i < count; i++) {
        struct config_member *place = &endpoint->places[i];
        same &= place->port == places[i].port && strcmp(place->address, places[i].address) == 0;
        *place = places[i];
    }
    if (same)
        return;
    endpoint->place_count = count;
    endpoint->resolve_at_ns = endpoint->dial_at_ns = endpoint->pause_ns = 0;
    endpoint->foreign_until_ns = 0;
    endpoint->next = 0;
    endpoint->here = false;
}

static size_t resolve_places(struct endpoint *endpoint, struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < endpoint->place_count; i++) {
        struct config_member client_port = endpoint->places[i];
        client_port.port += CLIENT_PORT_OFFSET;
        int found =
            address_resolve(&client_port, endpoint->addresses + count, ENDPOINT_ADDRESSES, error);
        count += found > 0 ? (size_t)found : 0;
    }
    return count;
}

int endpoint_resolve(struct endpoint *endpoint, uint64_t now_ns, struct error *error)
{
    if (now_ns < endpoint->resolve_at_ns)
        return endpoint->count > 0 ? 0 : error_set(error, "its name does not resolve");
    size_t count = resolve_places(endpoint, error);
    if (count > 0) {
        endpoint->count = count;
        endpoint->next %= endpoint->count;
    }
    endpoint->resolve_at_ns = now_ns + (endpoint->count > 0 ? RESOLVE_EVERY_NS : RESOLVE_AGAIN_NS);
    return endpoint->count > 0 ? 0 : -1;
}

void endpoint_back_off(struct endpoint *endpoint, uint64_t now_ns)
{
    endpoint->pause_ns = min_u64(max_u64(2 * endpoint->pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
    endpoint->dial_at_ns = now_ns + endpoint->pause_ns;
}
