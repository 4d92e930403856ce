#include "client/remote/whereabouts.h"

#define RESOLVE_EVERY_NS (30 * SECOND)
#define RESOLVE_AGAIN_NS (5 * SECOND) /* while the name has never resolved */
#define FIRST_PAUSE_NS (5 * MILLISECOND)
#define LONGEST_PAUSE_NS (200 * MILLISECOND)

int whereabouts_resolve(struct whereabouts *whereabouts, const struct config_member *member,
                        uint64_t now_ns, struct error *error)
{
    if (now_ns < whereabouts->resolve_at_ns)
        return whereabouts->count > 0 ? 0 : error_set(error, "its name does not resolve");
    struct config_member client_port = *member;
    client_port.port += CLIENT_PORT_OFFSET;
    int count = address_resolve(&client_port, whereabouts->addresses, WHEREABOUTS_ADDRESSES, error);
    if (count > 0) {
        whereabouts->count = (size_t)count;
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
