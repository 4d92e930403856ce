#include "ports/native/datagrams.h"

#include "common/base/clock.h"
#include "common/base/invariant.h"
#include "common/base/log.h"
#include "fabric/verbs/events.h"

#define RECEIVES 512
#define SENDS 128
#define OPEN_AGAIN_NS (10 * SECOND)

/* A probe is as large as the client's packets get. */
static void take_probe(struct datagram_end *end, const struct datagram_arrival *arrival,
                       struct stream_piece padding)
{
    struct datagram_server *server = end->server;
    if (end->peer.path == NULL && datagram_port_find_sender(server->port, arrival, &end->peer)) {
        end->piece_bytes = padding.length;
        server->peer_count++;
    }
    end->report_flags |= DATAGRAM_PROBE;
}

/* One that finds no room is dropped, and the client's timeout holds it back. */
static void take_requests(struct datagram_end *end, struct stream_piece piece)
{
    struct queue *requests = &end->link->requests;
    if (piece.position > requests->position) {
        end->report_flags |= DATAGRAM_GAP;
    } else if (memory_admit(end->memory, piece.position + piece.length)) {
        (void)stream_take(requests, piece);
        end->sender->piece_bytes = end->piece_bytes;
    }
}

static void take_datagram(void *context, const struct datagram_arrival *arrival)
{
    struct datagram_server *server = context;
    struct datagram_header header;
    struct stream_piece piece;
    uint8_t plain[DATAGRAM_MAX_BYTES];
    if (!datagram_parse(arrival->packet, arrival->length, &header))
        return;
    struct datagram_end *end =
        header.session < NATIVE_MAX_CONNECTIONS ? server->ends[header.session] : NULL;
    if (end == NULL ||
        !datagram_open(arrival->packet, arrival->length, &end->key, false, plain, &piece))
        return;
    bool probe = (header.flags & DATAGRAM_PROBE) != 0;
    if (probe)
        take_probe(end, arrival, piece);
    if (end->peer.path == NULL)
        return;
    if (!probe && piece.length > 0)
        take_requests(end, piece);
    reply_sender_hear(end->sender, &header, clock_now_ns());
    end->report_owed |= piece.length > 0;
    if (!end->in_batch)
        SLIST_INSERT_HEAD(&server->batch, end, batch_siblings);
    end->in_batch = true;
}

/* Each session gets one doorbell and one report for all that it had in the batch. */
static void on_datagrams(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct datagram_server *server = poll->data;
    datagram_port_receive(server->port, take_datagram, server);
    while (!SLIST_EMPTY(&server->batch)) {
        struct datagram_end *end = SLIST_FIRST(&server->batch);
        SLIST_REMOVE_HEAD(&server->batch, batch_siblings);
        end->in_batch = false;
        link_publish(end->link);
        server->arrived(end->owner);
    }
}

static int open_port(struct datagram_server *server, struct error *error)
{
    const struct place *place = server->place;
    struct verbs_route route;
    if (verbs_route_find(&route, &server->route, &place->address, &place->config.verbs, error) != 0)
        return -1;
    server->route = route;
    struct datagram_port *port = datagram_port_open(&route, RECEIVES, SENDS, error);
    if (port == NULL || uv_poll_init(server->loop, &server->poll, port->channel->fd) != 0) {
        if (port != NULL)
            error_set(error, "cannot watch the queue pair");
        datagram_port_close(port);
        verbs_route_close(&server->route);
        return -1;
    }
    server->port = port;
    server->poll.data = server;
    uv_poll_start(&server->poll, UV_READABLE, on_datagrams);
    log_line("taking clients' datagrams on %s", route.device);
    return 0;
}

static bool port_is_open(const struct datagram_server *server)
{
    return server->port != NULL && !uv_is_closing((const uv_handle_t *)&server->poll);
}

/* The table has a place for every connection. */
static void enter(struct datagram_server *server, struct datagram_end *end)
{
    while (server->ends[end->number] != NULL) {
        end->number++;
        assert(end->number < NATIVE_MAX_CONNECTIONS);
    }
    server->ends[end->number] = end;
    end->offered = true;
}

bool datagrams_offer(struct datagram_end *end, struct network_offer *offer)
{
    struct datagram_server *server = end->server;
    const struct config *config = &server->place->config;
    if (config->fabric != FABRIC_VERBS || !config->verbs.datagrams)
        return false;
    struct error error;
    uint64_t now_ns = clock_now_ns();
    if (server->port == NULL && now_ns >= server->open_port_at_ns &&
        open_port(server, &error) != 0) {
        log_line("clients must do without datagrams: %s", error.text);
        server->open_port_at_ns = now_ns + OPEN_AGAIN_NS;
    }
    if (!port_is_open(server))
        return false;
    if (!end->offered)
        enter(server, end);
    *offer = (struct network_offer){.address = server->port->address, .session = end->number};
    if (config->verbs.mtu > 0)
        offer->address.packet_bytes =
            (uint32_t)min_u64(offer->address.packet_bytes, (uint64_t)config->verbs.mtu);
    return true;
}

bool datagrams_send(struct datagram_end *end, struct stream_span span)
{
    struct datagram_server *server = end->server;
    uint8_t *packet = datagram_port_claim(server->port);
    /* Without a send credit it waits in line. */
    end->report_owed = packet == NULL;
    if (packet == NULL)
        return false;
    struct datagram_header header = {
        .flags = DATAGRAM_FROM_MEMBER | end->report_flags,
        .credits = (uint16_t)min_u64(RECEIVES / server->peer_count, DATAGRAM_MAX_CREDITS),
        .session = end->number,
        .position = span.position,
        .received = end->link->requests.position,
    };
    struct slice piece = ring_slice(&end->link->replies.ring, span.position, span.length);
    datagram_port_send(server->port, &end->peer, datagram_seal(packet, header, piece, &end->key));
    end->report_flags = 0;
    return true;
}

void datagrams_forget(struct datagram_end *end)
{
    if (end->offered)
        end->server->ends[end->number] = NULL;
    if (end->peer.path == NULL)
        return;
    datagram_port_forget(end->server->port, &end->peer);
    end->server->peer_count--;
}

static void on_port_closed(uv_handle_t *poll)
{
    struct datagram_server *server = poll->data;
    datagram_port_close(server->port);
    verbs_route_close(&server->route);
    server->port = NULL;
}

void datagrams_close(struct datagram_server *server)
{
    if (port_is_open(server))
        uv_close((uv_handle_t *)&server->poll, on_port_closed);
}

/* Its clients connect again, and ask for the next queue pair. */
void datagrams_inspect(struct datagram_server *server)
{
    enum verbs_health health =
        port_is_open(server) ? verbs_inspect(&server->port->route) : VERBS_SOUND;
    if (health == VERBS_SOUND)
        return;
    log_line("no longer taking clients' datagrams on %s: %s", server->port->route.device,
             verbs_health_text(health));
    for (size_t i = 0; i < NATIVE_MAX_CONNECTIONS; i++) {
        if (server->ends[i] != NULL)
            server->lost(server->ends[i]->owner);
    }
    datagrams_close(server);
}
