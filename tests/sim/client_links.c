/* What carries the clients' links: real sessions at the members, which can outlast their links. */
#include "tests/sim/world.h"

void client_require(const struct client *client, bool holds, const char *otherwise)
{
    if (!holds)
        world_fail(client->world, "%s client %d: %s", client->is_port ? "port" : "library",
                   client->number, otherwise);
}

static void ring(struct link *engine_link)
{
    struct client_link *link = (struct client_link *)engine_link;
    atomic_store(&link->page.member_asleep, 0);
    member_doorbell(link->session);
    host_poke(link->host);
}

static void keep_strays(struct client *client)
{
    const struct pipeline *pipeline = &client->session.pipeline;
    for (uint64_t number = pipeline->collected; number < pipeline->submitted; number++) {
        const struct call *call = client_call(client, number);
        bool changes = is_write(&call->operation) || call->operation.request.kind == REQUEST_USER;
        if (changes && call->operation.maybe_done && one_in(&client->world->agenda, 2))
            client->strays[client->stray_count++ % SIM_STRAYS] = *call;
    }
}

void client_link_release(struct client_link *link)
{
    if (link->host == NULL || link->link.state != LINK_DOWN || link->host->stepping)
        return;
    member_detach(link->session);
    link->host = NULL;
}

static void close_link(struct link *engine_link, enum cause cause)
{
    struct client_link *link = (struct client_link *)engine_link;
    struct client *client = link->client;
    struct agenda *agenda = &client->world->agenda;
    client_require(client, cause != CAUSE_GARBLED, "a reply does not fit what was asked");
    keep_strays(client);
    link_reset(engine_link);
    if (one_in(agenda, 2))
        client_link_release(link);
    /* Otherwise the engine takes a read to another member. */
    if (client->session.query.state == QUERY_LOST || one_in(agenda, 2)) {
        client->session.query.state = QUERY_NONE;
        client->read_from = 1 + draw_below(agenda, client->world->ledger.tip->end.index + 1);
    }
}

void client_links_init(struct client *client)
{
    static const struct link_ops ops = {.ring = ring, .close = close_link};
    for (struct client_link *link = client->links; link <= client->links + SIM_LINKS; link++) {
        link->link.ops = &ops;
        link->client = client;
    }
    uint64_t count = client->is_port ? 1 : draw_between(&client->world->agenda, 2, SIM_LINKS);
    for (uint64_t i = 0; i < count; i++)
        route_add(&client->session.route, &client->links[i].link);
}

bool clients_change_users(const struct world *world)
{
    return world->seed % 4 == 3;
}

uint8_t client_link_user(const struct client_link *link)
{
    const struct client *client = link->client;
    if (client->world->names_no_user)
        return 0;
    uint64_t mix = checksum_of(&client->number, sizeof client->number, client->world->seed);
    if (clients_change_users(client->world))
        mix += (uint64_t)(link - client->links);
    return (uint8_t)(mix % 3);
}

void client_link_open(struct client_link *link, struct host *host)
{
    if (link->host != NULL || host->node == NULL || host->foreign || host->stepping ||
        host->paused_until_ns > host->world->agenda.now_ns)
        return;
    memset(&link->page, 0, sizeof link->page);
    link->link = (struct link){.ops = link->link.ops, .member = host->index};
    link_open(&link->link, &link->page, link->queues, SIM_QUEUE_BYTES);
    /* Another's ring stands for the copy that a reader is left with when a ring moves. */
    struct world *world = host->world;
    const struct host *owner =
        one_in(&world->agenda, 4) ? &world->hosts[world_draw_host(world, world->present)] : host;
    link->link.ring =
        (struct ring){owner->memory.granted + GRANTED_RING_OFFSET, owner->memory.ring_bytes};
    link->host = host;
    struct rights rights = {.role = USER_ADMIN, .user = client_link_user(link)};
    link->session =
        member_attach(host->node, &link->page, link->queues, SIM_QUEUE_BYTES, rights, link);
    host_poke(host);
}

void client_link_end(struct client_link *link)
{
    struct session *session = &link->client->session;
    if (&link->link == session->route.current) {
        link->link.state = LINK_ENDED;
        session_receive(session);
        return;
    }
    if (&link->link == session->route.best)
        session->route.best = NULL;
    link_reset(&link->link);
}

bool client_is_attached(const struct client *client)
{
    const struct route *route = &client->session.route;
    for (size_t i = 0; i < route->link_count; i++) {
        if (route->links[i]->state == LINK_UP)
            return true;
    }
    return false;
}

void client_send_stray(struct client *client, struct host *host)
{
    struct client_link *own = &client->links[SIM_LINKS];
    struct link *link = &own->link;
    uint64_t count = min_u64(client->stray_count, SIM_STRAYS);
    const struct call *stray = &client->strays[draw_below(&client->world->agenda, count)];
    struct request request = stray->operation.request;
    request.flags |= REQUEST_RESUME;
    /* Each would take a record, for as long as a run goes on. */
    if (request.kind == REQUEST_COMMAND && client->world->phase != PHASE_CHAOS)
        return;
    client_link_open(own, host);
    if (link->state != LINK_UP || !queue_has_room(&link->requests, request_bytes(request.length)))
        return;
    link->replies.position += queue_waiting(&link->replies);
    queue_release(&link->replies);
    queue_put(&link->requests, &request, sizeof request);
    queue_put(&link->requests, stray->payload, request.length);
    link_publish(link);
}
