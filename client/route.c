#include "client/route.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/member.h"
#include "common/text.h"

#define LOOK_EVERY_NS MILLISECOND
#define DIAL_EVERY_NS (100 * MILLISECOND)
#define DIAL_URGENTLY_EVERY_NS (5 * MILLISECOND)
#define CONNECT_TICK_NS (20 * MILLISECOND)
#define GREETING_GRACE_NS (100 * MILLISECOND) /* for the leader, once another has answered */

void route_init(struct route *route, const struct config *config, int pinned)
{
    *route = (struct route){.config = config, .epoll = -1, .timer = -1};
    for (size_t i = 0; i < config->member_count; i++) {
        int member = config->members[i].index;
        if (pinned == NO_MEMBER || pinned == member)
            route->links[route->link_count++] = (struct link){.member = member, .socket = -1};
    }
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

static int watch(const struct route *route, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN};
    return epoll_ctl(route->epoll, EPOLL_CTL_ADD, descriptor, &event);
}

/* Explicitly, since closing leaves a socket in the set for as long as a forked child has it. */
static void close_link(struct route *route, struct link *link, const char *why)
{
    if (route->best == link)
        route->best = NULL;
    if (route->epoll >= 0)
        epoll_ctl(route->epoll, EPOLL_CTL_DEL, link->socket, NULL);
    link_close(link, why);
}

void route_drop(struct route *route, const char *why)
{
    close_link(route, route->current, why);
    route->current = NULL;
}

static bool leads(const struct link *link)
{
    return epoch_owner(link->epoch) == link->member;
}

static bool serves_well(const struct route *route, const struct link *link)
{
    return link->state == LINK_UP && !link->silent && link_leader_epoch(link) != 0 &&
           !has_member(route->shunned, link->member);
}

static bool outranks(const struct route *route, const struct link *link, const struct link *other)
{
    if (link->silent != other->silent)
        return other->silent;
    if (link->remote == NULL && other->remote != NULL)
        return serves_well(route, link) || !serves_well(route, other);
    if (link->remote != NULL && other->remote == NULL)
        return !serves_well(route, other) && serves_well(route, link);
    if (link->epoch != other->epoch)
        return link->epoch > other->epoch;
    if (has_member(route->shunned, link->member) != has_member(route->shunned, other->member))
        return has_member(route->shunned, other->member);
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

static void watch_new(const struct route *route, struct link *link)
{
    if (link->state != LINK_DOWN && route->epoll >= 0 && watch(route, link->socket) < 0)
        link_close(link, "its socket could not be added to the event descriptor");
}

/* Takes the Unix socket if it answers. If not, the link stays as it is. */
static void dial_locally(struct route *route, struct link *link)
{
    struct link local = {.member = link->member, .socket = -1, .whereabouts = link->whereabouts};
    link_dial(&local, route->config);
    bool network_says_more = link->tried_network || link->remote != NULL;
    if (local.state == LINK_DOWN && network_says_more)
        return;
    if (link->remote != NULL)
        close_link(route, link, "it is on this host");
    *link = local;
    watch_new(route, link);
}

static void dial(struct route *route, uint64_t now_ns)
{
    route->dialled_ns = now_ns;
    route->dialled_epoch = route->best != NULL ? route->best->epoch : 0;
    for (size_t i = 0; i < route->link_count && !route->network_only; i++) {
        if (route->links[i].state == LINK_DOWN)
            dial_locally(route, &route->links[i]);
    }
}

/* A member on this host that lives gets the cluster's timeout, to greet or to find a leader. */
static bool needs_network(struct route *route, uint64_t now_ns)
{
    bool hope = false;
    for (size_t i = 0; i < route->link_count; i++) {
        const struct link *link = &route->links[i];
        if (link->remote != NULL)
            continue;
        if (serves_well(route, link)) {
            route->unserved_ns = 0;
            return false;
        }
        hope |= link->state == LINK_GREETING || (link->state == LINK_UP && !link->silent);
    }
    if (route->unserved_ns == 0)
        route->unserved_ns = now_ns;
    return !hope || now_ns >= route->unserved_ns + route->config->timeout_ns;
}

static void tend_network(struct route *route, uint64_t now_ns)
{
    bool needed = needs_network(route, now_ns);
    bool steady = route_is_steady(route);
    for (size_t i = 0; i < route->link_count; i++) {
        struct link *link = &route->links[i];
        if (link->remote != NULL)
            link_tend(link, now_ns, link == route->current || !steady);
        if (link->remote != NULL && link != route->current &&
            (route->unserved_ns == 0 || link->state == LINK_ENDED))
            close_link(route, link, "it is not needed");
        if (link->state == LINK_DOWN && needed) {
            link_dial_network(link, route->config, route->network_only, now_ns);
            watch_new(route, link);
        }
    }
}

static bool dial_is_due(const struct route *route, uint64_t now_ns)
{
    if (route->best != NULL && route->best->epoch != route->dialled_epoch)
        return true;
    uint64_t every_ns = route_is_steady(route) ? DIAL_EVERY_NS : DIAL_URGENTLY_EVERY_NS;
    return now_ns >= route->dialled_ns + every_ns;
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
            link_listen(link, (sockets[i].revents & POLLHUP) != 0);
        /* A member on this host may have started between the two dials. */
        if (was_greeting && link->state == LINK_UP && link->remote != NULL && !route->network_only)
            dial_locally(route, link);
        if (link->state == LINK_ENDED && link != route->current)
            close_link(route, link, "it closed the session");
    }
}

void route_look(struct route *route, uint64_t now_ns)
{
    if (dial_is_due(route, now_ns))
        dial(route, now_ns);
    serve_sockets(route, 0);
    tend_network(route, now_ns);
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

static void tend_greetings(struct route *route, uint64_t now_ns)
{
    for (size_t i = 0; i < route->link_count; i++) {
        if (route->links[i].remote != NULL && route->links[i].state == LINK_GREETING)
            link_tend(&route->links[i], now_ns, false);
    }
}

bool route_connect(struct route *route, uint64_t deadline_ns)
{
    uint64_t now_ns = clock_now_ns();
    bool networked = false;
    dial(route, now_ns);
    for (;;) {
        /* Each member is dialled once, so that this fails at once if none runs. */
        if (!networked && route->best == NULL && needs_network(route, now_ns)) {
            tend_network(route, now_ns);
            networked = true;
        }
        if (!awaits_a_greeting(route) || now_ns >= deadline_ns)
            break;
        serve_sockets(route, min_u64(deadline_ns - now_ns, CONNECT_TICK_NS));
        now_ns = clock_now_ns();
        tend_greetings(route, now_ns);
        route_rank(route, now_ns);
        if (route->best != NULL && leads(route->best))
            break;
        if (route->best != NULL || route_was_denied(route))
            deadline_ns = min_u64(deadline_ns, now_ns + GREETING_GRACE_NS);
    }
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
    bool made = route->epoll >= 0 && route->timer >= 0 && watch(route, route->timer) == 0;
    for (size_t i = 0; made && i < route->link_count; i++) {
        if (route->links[i].state != LINK_DOWN)
            made = watch(route, route->links[i].socket) == 0;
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
    return (struct failure){link->epoch == 0 ? CAUSE_NO_LEADER : CAUSE_NO_ANSWER, link->member};
}

void route_list_sockets(const struct route *route, struct error *error)
{
    for (size_t i = 0; i < route->link_count; i++) {
        const struct link *link = &route->links[i];
        const struct config_member *member = config_member(route->config, link->member);
        const char *found = link->state == LINK_DOWN ? link->why_down : SILENT_SOCKET_TEXT;
        if (link->remote != NULL || link->tried_network)
            text_append(error->text, sizeof error->text, "\n  member %d at %s, port %d: %s",
                        link->member, member->address, member->port + CLIENT_PORT_OFFSET, found);
        else
            text_append(error->text, sizeof error->text, "\n  %s/node-%d/%s: %s",
                        route->config->runtime_dir, link->member, SESSION_SOCKET_NAME, found);
    }
}
