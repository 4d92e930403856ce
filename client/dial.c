#include "client/dial.h"

#include <sys/epoll.h>

#include "client/kinship.h"
#include "common/base/clock.h"

#define DIAL_EVERY_NS (100 * MILLISECOND)
#define DIAL_URGENTLY_EVERY_NS (5 * MILLISECOND)

int dial_watch(const struct route *route, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN};
    return epoll_ctl(route->epoll, EPOLL_CTL_ADD, descriptor, &event);
}

/* Explicitly, since closing leaves a socket in the set for as long as a forked child has it. */
void dial_hang_up(struct route *route, struct link *link, const char *why)
{
    if (route->best == link)
        route->best = NULL;
    if (route->epoll >= 0)
        epoll_ctl(route->epoll, EPOLL_CTL_DEL, link->socket, NULL);
    link_close(link, why);
}

void dial_drop_rivals(struct route *route, const struct link *greeted)
{
    kinship_weigh(&route->directory, &greeted->members, route->opening);
    for (size_t i = 0; i < route->link_count; i++) {
        struct link *link = &route->links[i];
        if (link->state == LINK_UP && link != route->current &&
            kinship_is_rival(&route->directory, &link->members)) {
            dial_hang_up(route, link, "it is now a member of another cluster");
            link_shun(link);
        }
    }
}

static void watch_new(const struct route *route, struct link *link)
{
    if (link->state != LINK_DOWN && route->epoll >= 0 && dial_watch(route, link->socket) < 0)
        link_close(link, "its socket could not be added to the event descriptor");
}

/* A session over the network is not given up for a socket that has once led astray. */
static bool shuns_socket(const struct link *link)
{
    uint64_t until_ns = link->whereabouts.foreign_until_ns;
    return until_ns != 0 && (link->remote != NULL || clock_now_ns() < until_ns);
}

void dial_locally(struct route *route, struct link *link)
{
    if (shuns_socket(link))
        return;
    struct link local = {.member = link->member, .socket = -1, .whereabouts = link->whereabouts};
    link_dial(&local, route->config);
    bool network_says_more = link->tried_network || link->remote != NULL;
    if (local.state == LINK_DOWN && network_says_more)
        return;
    if (link->remote != NULL)
        dial_hang_up(route, link, "it is on this host");
    *link = local;
    watch_new(route, link);
}

void dial_sockets(struct route *route, uint64_t now_ns)
{
    route->dialled_ns = now_ns;
    route->dialled_epoch = route->best != NULL ? route->best->epoch : 0;
    for (size_t i = 0; i < route->link_count && !route->network_only; i++) {
        if (route->links[i].state == LINK_DOWN && has_member(route->wanted, route->links[i].member))
            dial_locally(route, &route->links[i]);
    }
}

/* A member on this host that lives gets the cluster's timeout, to greet or to find a leader. */
bool dial_needs_network(struct route *route, uint64_t now_ns)
{
    bool hope = false;
    for (size_t i = 0; i < route->link_count; i++) {
        const struct link *link = &route->links[i];
        if (link->remote != NULL)
            continue;
        if (route_serves_well(route, link)) {
            route->unserved_ns = 0;
            return false;
        }
        hope |= link->state == LINK_GREETING ||
                (link->state == LINK_UP && !link->silent && !link_is_forked(link));
    }
    if (route->unserved_ns == 0)
        route->unserved_ns = now_ns;
    return !hope || now_ns >= route->unserved_ns + route->config->timeout_ns;
}

/* Requests stay with a silent leader while nobody has another, unless the fault is on the way. */
static void leave_dead_end(struct route *route, uint64_t now_ns)
{
    struct link *current = route->current;
    const struct link *best = route->best;
    if (current != NULL && current->remote != NULL && best != NULL && best != current &&
        !best->silent && best->epoch != 0)
        link_end_if_cut_off(current, now_ns, route->config->timeout_ns);
}

void dial_network(struct route *route, uint64_t now_ns)
{
    leave_dead_end(route, now_ns);
    bool needed = dial_needs_network(route, now_ns);
    bool steady = route_is_steady(route);
    for (size_t i = 0; i < route->link_count; i++) {
        struct link *link = &route->links[i];
        if (link->remote != NULL)
            link_tend(link, now_ns, link == route->current || !steady);
        if (link->remote != NULL && link != route->current &&
            (route->unserved_ns == 0 || link->state == LINK_ENDED))
            dial_hang_up(route, link, "it is not needed");
        if (link->state == LINK_DOWN && needed && has_member(route->wanted, link->member)) {
            link_dial_network(link, route->config, route->network_only, now_ns);
            watch_new(route, link);
        }
    }
}

bool dial_is_due(const struct route *route, uint64_t now_ns)
{
    if (route->best != NULL && route->best->epoch != route->dialled_epoch)
        return true;
    uint64_t every_ns = route_is_steady(route) ? DIAL_EVERY_NS : DIAL_URGENTLY_EVERY_NS;
    return now_ns >= route->dialled_ns + every_ns;
}

void dial_tend_greetings(struct route *route, uint64_t now_ns)
{
    for (size_t i = 0; i < route->link_count; i++) {
        if (route->links[i].remote != NULL && route->links[i].state == LINK_GREETING)
            link_tend(&route->links[i], now_ns, false);
    }
}
