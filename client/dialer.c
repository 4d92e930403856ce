#include "client/dialer.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/failure.h"
#include "common/base/clock.h"
#include "common/base/text.h"

#define DIAL_EVERY_NS (100 * MILLISECOND)
#define DIAL_URGENTLY_EVERY_NS (5 * MILLISECOND)
#define REREAD_EVERY_NS (250 * MILLISECOND)
#define LOOK_EVERY_NS MILLISECOND
#define CONNECT_TICK_NS (20 * MILLISECOND)
#define GREETING_GRACE_NS (100 * MILLISECOND) /* for the leader, once another has answered */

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

/* Gives each member in the directory a link that knows where it is. */
static void follow_directory(struct dialer *dialer)
{
    const struct directory *directory = &dialer->directory;
    if (dialer->followed == directory->revision)
        return;
    dialer->followed = directory->revision;
    uint16_t known = directory->listed.members | directory->filed.members;
    dialer->wanted =
        dialer->pinned == NO_MEMBER ? directory->members : known & member_bit(dialer->pinned);
    FOR_MEMBERS (member, dialer->wanted)
        directory_locate(directory, member, &transport_for(dialer, member)->endpoint);
    dialer->dialled_ns = dialer->next_look_ns = 0;
}

void dialer_learn(struct dialer *dialer, const struct configuration *configuration)
{
    directory_learn(&dialer->directory, configuration);
    follow_directory(dialer);
}

/* Reads the hosts file again, now and then, for as long as no member leads to a leader. */
static void follow_file(struct dialer *dialer, uint64_t now_ns)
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

static int watch(const struct dialer *dialer, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN};
    return epoll_ctl(dialer->epoll, EPOLL_CTL_ADD, descriptor, &event);
}

/* Explicitly, since closing leaves a socket in the set for as long as a forked child has it. */
static void hang_up(struct dialer *dialer, struct transport *transport, const char *why)
{
    if (dialer->route->best == &transport->link)
        dialer->route->best = NULL;
    if (dialer->epoll >= 0)
        epoll_ctl(dialer->epoll, EPOLL_CTL_DEL, transport->socket, NULL);
    transport_close(transport, why);
}

/* A link has come up. Hangs up that one, or others, if they are of two clusters. */
static void drop_other_clusters(struct dialer *dialer, const struct transport *greeted)
{
    directory_choose_cluster(&dialer->directory, &greeted->members, dialer->opening);
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->link.state == LINK_UP && &transport->link != dialer->route->current &&
            directory_excludes(&dialer->directory, &transport->members)) {
            hang_up(dialer, transport, "it is now a member of another cluster");
            transport_shun(transport);
        }
    }
}

static void watch_new(const struct dialer *dialer, struct transport *transport)
{
    if (transport->link.state != LINK_DOWN && dialer->epoll >= 0 &&
        watch(dialer, transport->socket) < 0)
        transport_close(transport, "its socket could not be added to the event descriptor");
}

/* A session over the network is not given up for a socket that has once led astray. */
static bool shuns_socket(const struct transport *transport)
{
    uint64_t until_ns = transport->endpoint.foreign_until_ns;
    return until_ns != 0 && (transport->remote != NULL || clock_now_ns() < until_ns);
}

/* Takes the member's Unix socket if it answers. If not, the link stays down, or on the network. */
static void dial_locally(struct dialer *dialer, struct transport *transport)
{
    if (shuns_socket(transport))
        return;
    struct transport local = transport_renewed(transport);
    transport_dial(&local, dialer->config);
    bool network_says_more = transport->tried_network || transport->remote != NULL;
    if (local.link.state == LINK_DOWN && network_says_more)
        return;
    if (transport->remote != NULL)
        hang_up(dialer, transport, "it is on this host");
    *transport = local;
    watch_new(dialer, transport);
}

static void dial_sockets(struct dialer *dialer, uint64_t now_ns)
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
static bool needs_network(struct dialer *dialer, uint64_t now_ns)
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

static void dial_remotely(struct dialer *dialer, struct transport *transport, uint64_t now_ns)
{
    transport_dial_network(transport, dialer->config, &dialer->identification, dialer->network_only,
                           now_ns);
    watch_new(dialer, transport);
}

/* Keeps the timers of links over the network, and opens or closes them as needed. */
static void dial_network(struct dialer *dialer, uint64_t now_ns)
{
    leave_dead_end(dialer, now_ns);
    bool needed = needs_network(dialer, now_ns);
    bool steady = route_is_steady(dialer->route);
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->remote != NULL)
            transport_tend(transport, now_ns,
                           &transport->link == dialer->route->current || !steady);
        if (transport->remote != NULL && &transport->link != dialer->route->current &&
            (dialer->unserved_ns == 0 || transport->link.state == LINK_ENDED))
            hang_up(dialer, transport, "it is not needed");
        if (transport->link.state == LINK_DOWN && needed &&
            has_member(dialer->wanted, transport->link.member))
            dial_remotely(dialer, transport, now_ns);
    }
}

static bool dial_is_due(const struct dialer *dialer, uint64_t now_ns)
{
    if (dialer->route->best != NULL && dialer->route->best->epoch != dialer->dialled_epoch)
        return true;
    uint64_t every_ns = route_is_steady(dialer->route) ? DIAL_EVERY_NS : DIAL_URGENTLY_EVERY_NS;
    return now_ns >= dialer->dialled_ns + every_ns;
}

static void close_link(struct link *link, enum cause cause)
{
    hang_up(transport_of(link)->dialer, transport_of(link), cause_text(cause));
}

static void learn_list(struct link *link, const struct configuration *configuration)
{
    dialer_learn(transport_of(link)->dialer, configuration);
}

void dialer_init(struct dialer *dialer, struct route *route, const struct config *config,
                 int pinned)
{
    static const struct link_ops ops = {transport_ring, close_link, transport_is_silent,
                                        learn_list};
    *dialer = (struct dialer){
        .config = config, .route = route, .pinned = pinned, .epoll = -1, .timer = -1};
    for (size_t i = 0; i < MAX_MEMBERS; i++)
        dialer->transports[i] = (struct transport){.link.ops = &ops,
                                                   .dialer = dialer,
                                                   .device = &dialer->device,
                                                   .socket = -1,
                                                   .why_down = "not tried yet"};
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
    FOR_TRANSPORTS (transport, dialer) {
        transport_close(transport, "closed");
        endpoint_forget(&transport->endpoint);
    }
    directory_close(&dialer->directory);
    verbs_route_close(&dialer->device.route);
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
            drop_other_clusters(dialer, transport);
        /* A member on this host may have started between the two dials. */
        if (was_greeting && transport->link.state == LINK_UP && transport->remote != NULL &&
            !dialer->network_only)
            dial_locally(dialer, transport);
        if (transport->link.state == LINK_ENDED && &transport->link != dialer->route->current)
            hang_up(dialer, transport, "it closed the session");
    }
}

static bool is_let_in(const struct dialer *dialer)
{
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->link.state == LINK_UP || transport->link.state == LINK_ENDED)
            return true;
    }
    return false;
}

/*
 * One member alone may be the one that has the wrong secret, or has yet to hear of a user. While
 * another serves, those that denied may not be asked again, so their word would go stale.
 */
static void count_denials(struct dialer *dialer)
{
    bool is_served = is_let_in(dialer);
    uint16_t deniers = 0;
    FOR_TRANSPORTS (transport, dialer) {
        transport->denied &= !is_served;
        deniers |= transport->denied ? member_bit(transport->link.member) : 0;
    }
    dialer->route->is_shut_out = deniers != 0 && is_majority(deniers, dialer->wanted);
}

void dialer_look(struct dialer *dialer, uint64_t now_ns)
{
    if (dial_is_due(dialer, now_ns))
        dial_sockets(dialer, now_ns);
    serve_sockets(dialer, 0);
    follow_file(dialer, now_ns);
    dial_network(dialer, now_ns);
    count_denials(dialer);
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

/* Dials those whose names have been answered, and says whether any is still awaited. */
static bool dial_the_named(struct dialer *dialer, uint64_t now_ns)
{
    bool awaits = false;
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->link.state != LINK_DOWN || !transport->endpoint.awaits_name)
            continue;
        dial_remotely(dialer, transport, now_ns);
        awaits |= transport->endpoint.awaits_name;
    }
    return awaits;
}

enum baton_code dialer_why_unconnected(const struct dialer *dialer)
{
    enum baton_code code = BATON_UNREACHABLE;
    FOR_TRANSPORTS (transport, dialer) {
        if (transport->denied)
            return BATON_DENIED;
        if (transport->foreign)
            code = BATON_BAD_CONFIG;
    }
    return code;
}

bool dialer_found_crowd(const struct dialer *dialer)
{
    FOR_TRANSPORTS (transport, dialer) {
        if (text_starts_with(transport->why_down, TOO_MANY_CLIENTS))
            return true;
    }
    return false;
}

bool dialer_connect(struct dialer *dialer, uint64_t deadline_ns)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t begun_ns = now_ns;
    bool networked = false;
    dialer->opening = true;
    dial_sockets(dialer, now_ns);
    for (;;) {
        /* Each member is dialled once, so that this fails at once if none runs. */
        if (!networked && (dialer->route->best == NULL || link_is_forked(dialer->route->best)) &&
            needs_network(dialer, now_ns)) {
            dial_network(dialer, now_ns);
            networked = true;
        }
        bool awaits_a_name = networked && dial_the_named(dialer, now_ns);
        if ((!awaits_a_name && !awaits_a_greeting(dialer)) || now_ns >= deadline_ns)
            break;
        uint64_t tick_ns = awaits_a_name ? lookup_pause_ns(now_ns - begun_ns) : CONNECT_TICK_NS;
        serve_sockets(dialer, min_u64(deadline_ns - now_ns, tick_ns));
        now_ns = clock_now_ns();
        FOR_TRANSPORTS (transport, dialer) {
            if (transport->remote != NULL && transport->link.state == LINK_GREETING)
                transport_tend(transport, now_ns, false);
        }
        route_rank(dialer->route, now_ns);
        /* With a majority, no cluster that has yet to answer can have more of the file's members.
         */
        if (dialer->route->best != NULL && link_leads(dialer->route->best) &&
            is_majority(dialer->directory.own, dialer->directory.filed.members))
            break;
        if (dialer->route->best != NULL || dialer_why_unconnected(dialer) == BATON_DENIED)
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
    bool made = dialer->epoll >= 0 && dialer->timer >= 0 && watch(dialer, dialer->timer) == 0;
    for (size_t i = 0; made && i < dialer->route->link_count; i++) {
        if (dialer->transports[i].link.state != LINK_DOWN)
            made = watch(dialer, dialer->transports[i].socket) == 0;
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
