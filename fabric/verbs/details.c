#include "fabric/verbs/details.h"

#include "common/base/text.h"

static const char *method_name(bool by_manager)
{
    return by_manager ? "rdma_cm" : "tcp";
}

void verbs_describe(char *text, size_t capacity, const struct verbs_local *local,
                    const struct verbs_link links[MAX_MEMBERS])
{
    const struct verbs_route *route = &local->route;
    const struct verbs_sizes *sizes = &local->adapter.sizes;
    bool by_manager = local->manager.channel != NULL;
    text[0] = '\0';
    text_append(text, capacity,
                "%s port %u, GID %u (%s), MTU %u, inline %u, send depth %u, receive depth %u, "
                "connect %s",
                route->device, route->port, route->gid_index, verbs_route_kind(route->type),
                verbs_mtu_bytes(route->mtu), sizes->inline_bytes, sizes->send_depth,
                sizes->receive_depth, method_name(by_manager));
    if (!by_manager && local->options.verbs.connect == CONNECT_AUTO)
        text_append(text, capacity, " (%s)", local->no_manager.text);

    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        const struct verbs_link *link = &links[peer];
        enum ibv_mtu mtu = link->path.record.mtu;
        if (link->state == VERBS_LINK_UP && (link->by_manager != by_manager || mtu != route->mtu))
            text_append(text, capacity, "; member %d: %s, MTU %u", peer,
                        method_name(link->by_manager), verbs_mtu_bytes(mtu));
    }
}
