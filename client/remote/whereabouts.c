#include "client/remote/whereabouts.h"

#include <string.h>

#define RESOLVE_EVERY_NS (30 * SECOND)
#define RESOLVE_AGAIN_NS (5 * SECOND) /* while the name has never resolved */
#define FIRST_PAUSE_NS (5 * MILLISECOND)
#define LONGEST_PAUSE_NS (200 * MILLISECOND)

void whereabouts_set_places(struct whereabouts *whereabouts, const struct config_member *places,
                            size_t count)
{
    bool same = count == whereabouts->place_count;
    for (size_t i = 0; i < count; i++) {
        struct config_member *place = &whereabouts->places[i];
        same &= place->port == places[i].port && strcmp(place->address, places[i].address) == 0;
        *place = places[i];
    }
    if (same)
        return;
    whereabouts->place_count = count;
    whereabouts->resolve_at_ns = whereabouts->dial_at_ns = whereabouts->pause_ns = 0;
    whereabouts->foreign_until_ns = 0;
    whereabouts->next = 0;
    whereabouts->here = false;
}

static size_t resolve_places(struct whereabouts *whereabouts, struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < whereabouts->place_count; i++) {
        struct config_member client_port = whereabouts->places[i];
        client_port.port += CLIENT_PORT_OFFSET;
        int found = address_resolve(&client_port, whereabouts->addresses + count,
                                    WHEREABOUTS_ADDRESSES, error);
        count += found > 0 ? (size_t)found : 0;
    }
    return count;
}

int whereabouts_resolve(struct whereabouts *whereabouts, uint64_t now_ns, struct error *error)
{
    if (now_ns < whereabouts->resolve_at_ns)
        return whereabouts->count > 0 ? 0 : error_set(error, "its name does not resolve");
    size_t count = resolve_places(whereabouts, error);
    if (count > 0) {
        whereabouts->count = count;
        whereabouts->next %= whereabouts->count;
    }
    whereabouts->resolve_at_ns =
        now_ns + (whereabouts->count > 0 ? RESOLVE_EVERY_NS : RESOLVE_AGAIN_NS);
    return whereabouts->count > 0 ? 0 : -1;
}

void whereabouts_back_off(struct whereabouts *whereabouts, uint64_t now_ns)
{
    whereabouts->pause_ns =
        min_u64(max_u64(2 * whereabouts->pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
    whereabouts->dial_at_ns = now_ns + whereabouts->pause_ns;
}
