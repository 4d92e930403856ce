#include "client/dial.h"

#include <sys/epoll.h>

#include "client/own_cluster.h"
#include "common/base/clock.h"

#define DIAL_EVERY_NS (100 * MILLISECOND)
#define DIAL_URGENTLY_EVERY_NS (5 * MILLISECOND)

int dial_watch(const struct dialer *dialer, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN};
    return epoll_ctl(dialer->epoll, EPOLL_CTL_ADD, descriptor, &event);
}

/* Explicitly, since closing leaves a socket in the set for as long as a forked child has it. */
void dial_hang_up(struct dialer *dialer, struct transport *transport, const char *why)
{
    if (dialer->route->best == &transport->link)
        dialer->route->best = NULL;
    if (dialer->epoll >= 0)
        epoll_ctl(dialer->epoll, EPOLL_CTL_DEL, transport->socket, NULL);
    transport_close(transport, why);
}

void dial_drop_other_clusters(struct dialer *dialer, const struct transport *greeted)
{
    own_cluster_choose(&dialer->directory, &greeted->members, dialer->opening);
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->link.state == LINK_UP && &transport->link != dialer->route->current &&
            own_cluster_excludes(&dialer->directory, &transport->members)) {
            dial_hang_up(dialer, transport, "it is now a member of another cluster");
            transport_shun(transport);
        }
    }
}

static void watch_new(const struct dialer *dialer, struct transport *transport)
{
    if (transport->link.state != LINK_DOWN && dialer->epoll >= 0 &&
        dial_watch(dialer, transport->socket) < 0)
        transport_close(transport, "its socket could not be added to the event descriptor");
}

/* A session over the network is not given up for a socket that has once led astray. */
static bool shuns_socket(const struct transport *transport)
{
    uint64_t until_ns = transport->endpoint.foreign_until_ns;
    return until_ns != 0 && (transport->remote != NULL || clock_now_ns() < until_ns);
}

void dial_locally(struct dialer *dialer, struct transport *transport)
{
    if (shuns_socket(transport))
        return;
    struct transport local = transport_renewed(transport);
    transport_dial(&local, dialer->config);
    bool network_says_more = transport->tried_network || transport->remote != NULL;
    if (local.link.state == LINK_DOWN && network_says_more)
        return;
    if (transport->remote != NULL)
        dial_hang_up(dialer, transport, "it is on this host");
    *transport = local;
    watch_new(dialer, transport);
}

void dial_sockets(struct dialer *dialer, uint64_t now_ns)
{
    dialer->dialled_ns = now_ns;
    dialer->dialled_epoch = dialer->route->best != NULL ? dialer->route->best->epoch : 0;
    for (size_t i = 0; i < dialer->route->link_count && !dialer->network_only; i++) {
        if (dialer->transports[i].link.state == LINK_DOWN &&
            has_member(dialer->wanted, dialer->transports[i].link.member))
            dial_locally(dialer, &dialer->transports[i]);
    }
}

/* A member on this host that lives gets the cluster's timeout, to greet or to find a leader. */
bool dial_needs_network(struct dialer *dialer, uint64_t now_ns)
{
    bool hope = false;
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->remote != NULL)
            continue;
        if (route_serves_well(dialer->route, &transport->link)) {
            dialer->unserved_ns = 0;
            return false;
        }
        hope |= transport->link.state == LINK_GREETING ||
                (transport->link.state == LINK_UP && !transport->link.silent &&
                 !link_is_forked(&transport->link));
    }
    if (dialer->unserved_ns == 0)
        dialer->unserved_ns = now_ns;
    return !hope || now_ns >= dialer->unserved_ns + dialer->config->timeout_ns;
}

/* Requests stay with a silent leader while nobody has another, unless the fault is on the way. */
static void leave_dead_end(struct dialer *dialer, uint64_t now_ns)
{
    struct link *current = dialer->route->current;
    const struct link *best = dialer->route->best;
    if (current != NULL && current->is_remote && best != NULL && best != current && !best->silent &&
        best->epoch != 0)
        transport_end_if_cut_off(transport_of(current), dialer->route, now_ns);
}

void dial_network(struct dialer *dialer, uint64_t now_ns)
{
    leave_dead_end(dialer, now_ns);
    bool needed = dial_needs_network(dialer, now_ns);
    bool steady = route_is_steady(dialer->route);
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->remote != NULL)
            transport_tend(transport, now_ns,
                           &transport->link == dialer->route->current || !steady);
        if (transport->remote != NULL && &transport->link != dialer->route->current &&
            (dialer->unserved_ns == 0 || transport->link.state == LINK_ENDED))
            dial_hang_up(dialer, transport, "it is not needed");
        if (transport->link.state == LINK_DOWN && needed &&
            has_member(dialer->wanted, transport->link.member)) {
            transport_dial_network(transport, dialer->config, dialer->network_only, now_ns);
            watch_new(dialer, transport);
        }
    }
}

bool dial_is_due(const struct dialer *dialer, uint64_t now_ns)
{
    if (dialer->route->best != NULL && dialer->route->best->epoch != dialer->dialled_epoch)
        return true;
    uint64_t every_ns = route_is_steady(dialer->route) ? DIAL_EVERY_NS : DIAL_URGENTLY_EVERY_NS;
    return now_ns >= dialer->dialled_ns + every_ns;
}

void dial_tend_greetings(struct dialer *dialer, uint64_t now_ns)
{
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->remote != NULL && transport->link.state == LINK_GREETING)
            transport_tend(transport, now_ns, false);
    }
}
