#include "client/follow.h"

#define REREAD_EVERY_NS (250 * MILLISECOND)

/* Transports never move or go, since the route points into them. */
static struct transport *transport_for(struct dialer *dialer, int member)
{
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->link.member == member)
            return transport;
    }
    struct transport *transport = &dialer->transports[dialer->route->link_count];
    transport->link.member = member;
    route_add(dialer->route, &transport->link);
    return transport;
}

void follow_directory(struct dialer *dialer)
{
    if (dialer->followed == dialer->directory.revision)
        return;
    dialer->followed = dialer->directory.revision;
    dialer->wanted = dialer->pinned == NO_MEMBER ? dialer->directory.members : 0;
    struct config_member places[MEMBER_PLACES];
    if (dialer->pinned != NO_MEMBER &&
        directory_places(&dialer->directory, dialer->pinned, places) > 0)
        dialer->wanted = member_bit(dialer->pinned);
    FOR_MEMBERS (member, dialer->wanted) {
        size_t count = directory_places(&dialer->directory, member, places);
        endpoint_set_places(&transport_for(dialer, member)->endpoint, places, count);
    }
    dialer->dialled_ns = dialer->next_look_ns = 0;
}

void follow_list(struct dialer *dialer, const struct configuration *configuration)
{
    directory_learn(&dialer->directory, configuration);
    follow_directory(dialer);
}

void follow_file(struct dialer *dialer, uint64_t now_ns)
{
    const struct link *best = dialer->route->best;
    bool served = best != NULL && best->state == LINK_UP && !best->silent && best->epoch != 0;
    bool due = !served && now_ns >= dialer->reread_at_ns;
    if (served || due)
        dialer->reread_at_ns = now_ns + REREAD_EVERY_NS;
    if (!due)
        return;
    /* Whoever answers next may have been restored from a backup, and count its lists afresh. */
    if (best == NULL)
        dialer->directory.version = 0;
    directory_reread(&dialer->directory, dialer->config->path);
    follow_directory(dialer);
}
