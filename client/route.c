#include "client/route.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/dial.h"
#include "client/follow.h"
#include "client/kinship.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/wire/member.h"

#define LOOK_EVERY_NS MILLISECOND
#define CONNECT_TICK_NS (20 * MILLISECOND)
#define GREETING_GRACE_NS (100 * MILLISECOND) /* for the leader, once another has answered */

void route_init(struct route *route, const struct config *config, int pinned)
{
    *route = (struct route){.config = config, .pinned = pinned, .epoll = -1, .timer = -1};
    directory_init(&route->directory, config);
    follow_directory(route);
}

static void close_descriptor(struct route *route)
{
    if (route->epoll >= 0)
        close(route->epoll);
    if (route->timer >= 0)
        close(route->timer);
    route->epoll = route->timer = -1;
}

void route_close(struct route *route)
{
    close_descriptor(route);
    for (size_t i = 0; i < route->link_count; i++)
        link_close(&route->links[i], "closed");
    route->current = route->best = NULL;
}

void route_drop(struct route *route, const char *why)
{
    dial_hang_up(route, route->current, why);
    route->current = NULL;
}

static bool leads(const struct link *link)
{
    return epoch_owner(link->epoch) == link->member;
}

static bool outranks(const struct route *route, const struct link *link, const struct link *other)
{
    if (link->silent != other->silent)
        return other->silent;
    if (link_is_forked(link) != link_is_forked(other))
        return link_is_forked(other);
    if (link->remote == NULL && other->remote != NULL)
        return route_serves_well(route, link) || !route_serves_well(route, other);
    if (link->remote != NULL && other->remote == NULL)
        return !route_serves_well(route, other) && route_serves_well(route, link);
    if (link->epoch != other->epoch)
        return link->epoch > other->epoch;
    if (has_member(route->shunned, link->member) != has_member(route->shunned, other->member))
        return has_member(route->shunned, other->member);
    if (link_is_distrusted(link) != link_is_distrusted(other))
        return link_is_distrusted(other);
    return leads(link);
}

void route_rank(struct route *route, uint64_t now_ns)
{
    struct link *best = NULL;
    for (size_t i = 0; i < route->link_count; i++) {
        struct link *link = &route->links[i];
        if (link->state != LINK_UP)
            continue;
        link_observe(link, now_ns, route->config->timeout_ns);
        if (best == NULL || outranks(route, link, best) ||
            (link == route->current && !outranks(route, best, link)))
            best = link;
    }
    route->best = best;
}

static void serve_sockets(struct route *route, uint64_t wait_ns)
{
    struct pollfd sockets[MAX_MEMBERS];
    for (size_t i = 0; i < route->link_count; i++)
        sockets[i] = (struct pollfd){.fd = route->links[i].socket, .events = POLLIN};
    struct timespec wait = clock_timespec(wait_ns);
    if (ppoll(sockets, route->link_count, &wait, NULL) <= 0)
        return;
    for (size_t i = 0; i < route->link_count; i++) {
        struct link *link = &route->links[i];
        bool was_greeting = link->state == LINK_GREETING;
        if (sockets[i].revents != 0)
            link_listen(link, &route->directory, (sockets[i].revents & POLLHUP) != 0);
        if (was_greeting && link->state == LINK_UP)
            dial_drop_rivals(route, link);
        /* A member on this host may have started between the two dials. */
        if (was_greeting && link->state == LINK_UP && link->remote != NULL && !route->network_only)
            dial_locally(route, link);
        if (link->state == LINK_ENDED && link != route->current)
            dial_hang_up(route, link, "it closed the session");
    }
}

void route_look(struct route *route, uint64_t now_ns)
{
    if (dial_is_due(route, now_ns))
        dial_sockets(route, now_ns);
    serve_sockets(route, 0);
    follow_file(route, now_ns);
    dial_network(route, now_ns);
    /* Over the network, replies come only to one who looks. */
    bool remote = route->current != NULL && route->current->remote != NULL;
    route->next_look_ns = now_ns + (remote ? 0 : LOOK_EVERY_NS);
}

static bool awaits_a_greeting(const struct route *route)
{
    for (size_t i = 0; i < route->link_count; i++) {
        if (route->links[i].state == LINK_GREETING)
            return true;
    }
    return false;
}

bool route_was_denied(const struct route *route)
{
    for (size_t i = 0; i < route->link_count; i++) {
        if (route->links[i].denied)
            return true;
    }
    return false;
}

bool route_met_other_cluster(const struct route *route)
{
    for (size_t i = 0; i < route->link_count; i++) {
        if (route->links[i].foreign)
            return true;
    }
    return false;
}

bool route_connect(struct route *route, uint64_t deadline_ns)
{
    uint64_t now_ns = clock_now_ns();
    bool networked = false;
    route->opening = true;
    dial_sockets(route, now_ns);
    for (;;) {
        /* Each member is dialled once, so that this fails at once if none runs. */
        if (!networked && (route->best == NULL || link_is_forked(route->best)) &&
            dial_needs_network(route, now_ns)) {
            dial_network(route, now_ns);
            networked = true;
        }
        if (!awaits_a_greeting(route) || now_ns >= deadline_ns)
            break;
        serve_sockets(route, min_u64(deadline_ns - now_ns, CONNECT_TICK_NS));
        now_ns = clock_now_ns();
        dial_tend_greetings(route, now_ns);
        route_rank(route, now_ns);
        if (route->best != NULL && leads(route->best) && kinship_is_sure(&route->directory))
            break;
        if (route->best != NULL || route_was_denied(route))
            deadline_ns = min_u64(deadline_ns, now_ns + GREETING_GRACE_NS);
    }
    route->opening = false;
    route->current = route->best;
    return route->current != NULL;
}

static void set_asleep(struct route *route, uint32_t asleep)
{
    for (size_t i = 0; i < route->link_count; i++) {
        struct link *link = &route->links[i];
        if (link->state == LINK_UP)
            atomic_store_explicit(&link->page->client_asleep, asleep, memory_order_relaxed);
    }
}

/* The fence pairs with the members': either they see that we sleep, or we see their news. */
static bool ask_for_doorbells(struct route *route)
{
    set_asleep(route, 1);
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = 0; i < route->link_count; i++) {
        const struct link *link = &route->links[i];
        if (link->state == LINK_UP && link_leader_epoch(link) != link->epoch)
            return false;
    }
    return route->current == NULL || queue_waiting(&route->current->replies) == 0;
}

void route_sleep(struct route *route, uint64_t wait_ns)
{
    if (ask_for_doorbells(route))
        serve_sockets(route, wait_ns);
    set_asleep(route, 0);
}

int route_descriptor(struct route *route)
{
    if (route->epoll >= 0)
        return route->epoll;
    route->epoll = epoll_create1(EPOLL_CLOEXEC);
    route->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    bool made = route->epoll >= 0 && route->timer >= 0 && dial_watch(route, route->timer) == 0;
    for (size_t i = 0; made && i < route->link_count; i++) {
        if (route->links[i].state != LINK_DOWN)
            made = dial_watch(route, route->links[i].socket) == 0;
    }
    if (!made)
        close_descriptor(route);
    return route->epoll;
}

/* Setting the timer also forgets that it has fired. Zero stops it. */
static void set_timer(const struct route *route, uint64_t wait_ns)
{
    struct itimerspec once = {.it_value = clock_timespec(wait_ns)};
    timerfd_settime(route->timer, 0, &once, NULL);
}

bool route_arm(struct route *route, uint64_t wait_ns)
{
    if (!ask_for_doorbells(route))
        return false;
    set_timer(route, wait_ns);
    return true;
}

void route_disarm(struct route *route)
{
    set_asleep(route, 0);
    set_timer(route, 0);
}

struct failure route_obstacle(const struct route *route)
{
    const struct link *link = route->current;
    if (link == NULL)
        return (struct failure){CAUSE_NO_MEMBER, NO_MEMBER};
    if (link->silent)
        return (struct failure){CAUSE_FROZEN, link->member};
    if (link_is_forked(link))
        return (struct failure){CAUSE_FORKED, link->member};
    return (struct failure){link->epoch == 0 ? CAUSE_NO_LEADER : CAUSE_NO_ANSWER, link->member};
}

void route_list_sockets(const struct route *route, struct error *error)
{
    for (size_t i = 0; i < route->link_count; i++) {
        const struct link *link = &route->links[i];
        const struct config_member *member = &link->whereabouts.places[0];
        if (!has_member(route->wanted, link->member))
            continue;
        const char *found = link->state == LINK_DOWN ? link->why_down : SILENT_SOCKET_TEXT;
        if (link->remote != NULL || link->tried_network)
            text_append(error->text, sizeof error->text, "\n  member %d at %s, port %d: %s",
                        link->member, member->address, member->port + CLIENT_PORT_OFFSET, found);
        else
            text_append(error->text, sizeof error->text, "\n  %s/node-%d/%s: %s",
                        route->config->runtime_dir, link->member, SESSION_SOCKET_NAME, found);
    }
}
