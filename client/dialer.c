#include "client/dialer.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/dial.h"
#include "client/failure.h"
#include "client/follow.h"
#include "client/own_cluster.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/wire/member.h"

#define LOOK_EVERY_NS MILLISECOND
#define CONNECT_TICK_NS (20 * MILLISECOND)
#define GREETING_GRACE_NS (100 * MILLISECOND) /* for the leader, once another has answered */

static void close_link(struct link *link, enum cause cause)
{
    dial_hang_up(transport_of(link)->dialer, transport_of(link), cause_text(cause));
}

static void learn_list(struct link *link, const struct configuration *configuration)
{
    follow_list(transport_of(link)->dialer, configuration);
}

void dialer_init(struct dialer *dialer, struct route *route, const struct config *config,
                 int pinned)
{
    static const struct link_ops ops = {transport_ring, close_link, transport_is_silent,
                                        learn_list};
    *dialer = (struct dialer){
        .config = config, .route = route, .pinned = pinned, .epoll = -1, .timer = -1};
    for (size_t i = 0; i < MAX_MEMBERS; i++)
        dialer->transports[i] = (struct transport){
            .link.ops = &ops, .dialer = dialer, .socket = -1, .why_down = "not tried yet"};
    route->silence_ns = config->timeout_ns;
    directory_init(&dialer->directory, config);
    follow_directory(dialer);
}

static void close_descriptor(struct dialer *dialer)
{
    if (dialer->epoll >= 0)
        close(dialer->epoll);
    if (dialer->timer >= 0)
        close(dialer->timer);
    dialer->epoll = dialer->timer = -1;
}

void dialer_close(struct dialer *dialer)
{
    close_descriptor(dialer);
    FOR_TRANSPORTS (transport, dialer)
        transport_close(transport, "closed");
    dialer->route->current = dialer->route->best = NULL;
}

static void serve_sockets(struct dialer *dialer, uint64_t wait_ns)
{
    struct pollfd sockets[MAX_MEMBERS];
    for (size_t i = 0; i < dialer->route->link_count; i++)
        sockets[i] = (struct pollfd){.fd = dialer->transports[i].socket, .events = POLLIN};
    struct timespec wait = clock_timespec(wait_ns);
    if (ppoll(sockets, dialer->route->link_count, &wait, NULL) <= 0)
        return;
    for (size_t i = 0; i < dialer->route->link_count; i++) {
        struct transport *transport = &dialer->transports[i];
        bool was_greeting = transport->link.state == LINK_GREETING;
        if (sockets[i].revents != 0)
            transport_listen(transport, &dialer->directory, (sockets[i].revents & POLLHUP) != 0);
        if (was_greeting && transport->link.state == LINK_UP)
            dial_drop_other_clusters(dialer, transport);
        /* A member on this host may have started between the two dials. */
        if (was_greeting && transport->link.state == LINK_UP && transport->remote != NULL &&
            !dialer->network_only)
            dial_locally(dialer, transport);
        if (transport->link.state == LINK_ENDED && &transport->link != dialer->route->current)
            dial_hang_up(dialer, transport, "it closed the session");
    }
}

void dialer_look(struct dialer *dialer, uint64_t now_ns)
{
    if (dial_is_due(dialer, now_ns))
        dial_sockets(dialer, now_ns);
    serve_sockets(dialer, 0);
    follow_file(dialer, now_ns);
    dial_network(dialer, now_ns);
    /* Over the network, replies come only to one who looks. */
    bool remote = dialer->route->current != NULL && dialer->route->current->is_remote;
    dialer->next_look_ns = now_ns + (remote ? 0 : LOOK_EVERY_NS);
}

static bool awaits_a_greeting(const struct dialer *dialer)
{
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->link.state == LINK_GREETING)
            return true;
    }
    return false;
}

bool dialer_was_denied(const struct dialer *dialer)
{
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->denied)
            return true;
    }
    return false;
}

bool dialer_met_other_cluster(const struct dialer *dialer)
{
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->foreign)
            return true;
    }
    return false;
}

bool dialer_connect(struct dialer *dialer, uint64_t deadline_ns)
{
    uint64_t now_ns = clock_now_ns();
    bool networked = false;
    dialer->opening = true;
    dial_sockets(dialer, now_ns);
    for (;;) {
        /* Each member is dialled once, so that this fails at once if none runs. */
        if (!networked && (dialer->route->best == NULL || link_is_forked(dialer->route->best)) &&
            dial_needs_network(dialer, now_ns)) {
            dial_network(dialer, now_ns);
            networked = true;
        }
        if (!awaits_a_greeting(dialer) || now_ns >= deadline_ns)
            break;
        serve_sockets(dialer, min_u64(deadline_ns - now_ns, CONNECT_TICK_NS));
        now_ns = clock_now_ns();
        dial_tend_greetings(dialer, now_ns);
        route_rank(dialer->route, now_ns);
        if (dialer->route->best != NULL && link_leads(dialer->route->best) &&
            own_cluster_is_certain(&dialer->directory))
            break;
        if (dialer->route->best != NULL || dialer_was_denied(dialer))
            deadline_ns = min_u64(deadline_ns, now_ns + GREETING_GRACE_NS);
    }
    dialer->opening = false;
    dialer->route->current = dialer->route->best;
    return dialer->route->current != NULL;
}

static void set_asleep(struct dialer *dialer, uint32_t asleep)
{
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->link.state == LINK_UP)
            atomic_store_explicit(&transport->link.page->client_asleep, asleep,
                                  memory_order_relaxed);
    }
}

/* The fence pairs with the members': either they see that we sleep, or we see their news. */
static bool ask_for_doorbells(struct dialer *dialer)
{
    set_asleep(dialer, 1);
    atomic_thread_fence(memory_order_seq_cst);
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->link.state == LINK_UP &&
            link_leader_epoch(&transport->link) != transport->link.epoch)
            return false;
    }
    return dialer->route->current == NULL || queue_waiting(&dialer->route->current->replies) == 0;
}

void dialer_sleep(struct dialer *dialer, uint64_t wait_ns)
{
    if (ask_for_doorbells(dialer))
        serve_sockets(dialer, wait_ns);
    set_asleep(dialer, 0);
}

int dialer_descriptor(struct dialer *dialer)
{
    if (dialer->epoll >= 0)
        return dialer->epoll;
    dialer->epoll = epoll_create1(EPOLL_CLOEXEC);
    dialer->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    bool made = dialer->epoll >= 0 && dialer->timer >= 0 && dial_watch(dialer, dialer->timer) == 0;
    for (size_t i = 0; made && i < dialer->route->link_count; i++) {
        if (dialer->transports[i].link.state != LINK_DOWN)
            made = dial_watch(dialer, dialer->transports[i].socket) == 0;
    }
    if (!made)
        close_descriptor(dialer);
    return dialer->epoll;
}

/* Setting the timer also forgets that it has fired. Zero stops it. */
static void set_timer(const struct dialer *dialer, uint64_t wait_ns)
{
    struct itimerspec once = {.it_value = clock_timespec(wait_ns)};
    timerfd_settime(dialer->timer, 0, &once, NULL);
}

bool dialer_arm(struct dialer *dialer, uint64_t wait_ns)
{
    if (!ask_for_doorbells(dialer))
        return false;
    set_timer(dialer, wait_ns);
    return true;
}

void dialer_disarm(struct dialer *dialer)
{
    set_asleep(dialer, 0);
    set_timer(dialer, 0);
}

void dialer_list_sockets(const struct dialer *dialer, struct error *error)
{
    FOR_TRANSPORTS (transport, dialer) {
        const struct config_member *member = &transport->endpoint.places[0];
        if (!has_member(dialer->wanted, transport->link.member))
            continue;
        const char *found =
            transport->link.state == LINK_DOWN ? transport->why_down : SILENT_SOCKET_TEXT;
        if (transport->remote != NULL || transport->tried_network)
            text_append(error->text, sizeof error->text, "\n  member %d at %s, port %d: %s",
                        transport->link.member, member->address, member->port + CLIENT_PORT_OFFSET,
                        found);
        else
            text_append(error->text, sizeof error->text, "\n  %s/node-%d/%s: %s",
                        dialer->config->runtime_dir, transport->link.member, SESSION_SOCKET_NAME,
                        found);
    }
}
