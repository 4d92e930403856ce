/* The member's one datagram queue pair, which serves every visitor. */
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "fabric/verbs/route.h"
#include "ports/native/state.h"

#define RECEIVES 512
#define SENDS 128
#define OPEN_AGAIN_NS (10 * SECOND)

static struct visitor *find_sender(const struct bridge *bridge,
                                   const struct datagram_header *header,
                                   const struct datagram_arrival *arrival)
{
    struct visitor *visitor =
        header->session < BRIDGE_MAX_VISITORS ? bridge->visitors[header->session] : NULL;
    if (visitor == NULL || !visitor->datagrams.offered ||
        !datagram_is_genuine(arrival->packet, arrival->length, &visitor->datagrams.key, false))
        return NULL;
    return visitor;
}

/* A probe is as large as the client's packets get. */
static void take_probe(struct visitor *visitor, const struct datagram_arrival *arrival,
                       struct stream_piece padding)
{
    struct bridge *bridge = visitor->bridge;
    struct visitor_datagrams *datagrams = &visitor->datagrams;
    if (datagrams->peer.path == NULL &&
        datagram_port_find_sender(bridge->port, arrival, &datagrams->peer)) {
        datagrams->piece_bytes = padding.length;
        bridge->datagram_peers++;
    }
    datagrams->report_flags |= DATAGRAM_PROBE;
}

/* One that finds no room is dropped, and the client's timeout holds it back. */
static void take_requests(struct visitor *visitor, struct stream_piece piece)
{
    struct queue *requests = &visitor->session->requests;
    if (piece.position > requests->position) {
        visitor->datagrams.report_flags |= DATAGRAM_GAP;
    } else if (memory_admit(visitor, piece.position + piece.length)) {
        (void)stream_take(requests, piece);
        visitor->sender.piece_bytes = visitor->datagrams.piece_bytes;
    }
}

static void take_datagram(void *context, const struct datagram_arrival *arrival)
{
    struct bridge *bridge = context;
    struct datagram_header header;
    struct stream_piece piece;
    if (!datagram_parse(arrival->packet, arrival->length, &header, &piece))
        return;
    struct visitor *visitor = find_sender(bridge, &header, arrival);
    if (visitor == NULL)
        return;
    struct visitor_datagrams *datagrams = &visitor->datagrams;
    bool probe = (header.flags & DATAGRAM_PROBE) != 0;
    if (probe)
        take_probe(visitor, arrival, piece);
    if (datagrams->peer.path == NULL)
        return;
    if (!probe && piece.length > 0)
        take_requests(visitor, piece);
    reply_sender_hear(&visitor->sender, &header, clock_now_ns());
    datagrams->report_owed |= piece.length > 0;
    if (!datagrams->stirred)
        SLIST_INSERT_HEAD(&bridge->stirred, visitor, datagrams.stirred_next);
    datagrams->stirred = true;
}

/* Each visitor gets one doorbell and one report for all that it had in the batch. */
static void on_datagrams(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct bridge *bridge = poll->data;
    datagram_port_receive(bridge->port, take_datagram, bridge);
    while (!SLIST_EMPTY(&bridge->stirred)) {
        struct visitor *visitor = SLIST_FIRST(&bridge->stirred);
        SLIST_REMOVE_HEAD(&bridge->stirred, datagrams.stirred_next);
        visitor->datagrams.stirred = false;
        port_session_publish(visitor->session);
        visitor_serve(visitor, false);
    }
}

static int open_port(struct bridge *bridge, struct error *error)
{
    const struct place *place = bridge->place;
    struct verbs_route route;
    if (verbs_route_find(&route, &place->address, &place->config.verbs, NULL, error) != 0)
        return -1;
    struct datagram_port *port = datagram_port_open(&route, RECEIVES, SENDS, error);
    if (port == NULL)
        return -1;
    if (uv_poll_init(bridge->loop, &bridge->port_poll, port->channel->fd) != 0) {
        datagram_port_close(port);
        return error_set(error, "cannot watch the queue pair");
    }
    bridge->port = port;
    bridge->port_poll.data = bridge;
    bridge->open_handles++;
    uv_poll_start(&bridge->port_poll, UV_READABLE, on_datagrams);
    log_line("taking clients' datagrams on %s", route.device);
    return 0;
}

static bool port_is_open(const struct bridge *bridge)
{
    return bridge->port != NULL && !uv_is_closing((const uv_handle_t *)&bridge->port_poll);
}

bool datagrams_offer(struct visitor *visitor, struct network_offer *offer)
{
    struct bridge *bridge = visitor->bridge;
    const struct config *config = &bridge->place->config;
    if (config->fabric != FABRIC_VERBS || !config->verbs.datagrams)
        return false;
    struct error error;
    uint64_t now_ns = clock_now_ns();
    if (bridge->port == NULL && now_ns >= bridge->open_port_at_ns &&
        open_port(bridge, &error) != 0) {
        log_line("clients must do without datagrams: %s", error.text);
        bridge->open_port_at_ns = now_ns + OPEN_AGAIN_NS;
    }
    if (!port_is_open(bridge))
        return false;
    *offer = (struct network_offer){.address = bridge->port->address, .session = visitor->number};
    if (config->verbs.mtu > 0)
        offer->address.packet_bytes =
            (uint32_t)min_u64(offer->address.packet_bytes, (uint64_t)config->verbs.mtu);
    visitor->datagrams.offered = true;
    return true;
}

bool datagrams_send(struct visitor *visitor, struct stream_span span)
{
    struct bridge *bridge = visitor->bridge;
    struct visitor_datagrams *datagrams = &visitor->datagrams;
    uint8_t *packet = datagram_port_claim(bridge->port);
    /* Without a send credit it joins the pending queue. */
    datagrams->report_owed = packet == NULL;
    if (packet == NULL)
        return false;
    struct datagram_header header = {
        .flags = DATAGRAM_FROM_MEMBER | datagrams->report_flags,
        .credits = (uint16_t)min_u64(RECEIVES / bridge->datagram_peers, DATAGRAM_MAX_CREDITS),
        .session = visitor->number,
        .position = span.position,
        .received = visitor->session->requests.position,
    };
    struct slice piece = ring_slice(&visitor->session->replies.ring, span.position, span.length);
    datagram_port_send(bridge->port, &datagrams->peer,
                       datagram_seal(packet, header, piece, &datagrams->key));
    datagrams->report_flags = 0;
    return true;
}

void datagrams_forget(struct visitor *visitor)
{
    if (visitor->datagrams.peer.path == NULL)
        return;
    datagram_port_forget(visitor->bridge->port, &visitor->datagrams.peer);
    visitor->bridge->datagram_peers--;
}

static void on_port_closed(uv_handle_t *poll)
{
    struct bridge *bridge = poll->data;
    datagram_port_close(bridge->port);
    bridge->port = NULL;
    bridge_handle_closed(poll);
}

void datagrams_close(struct bridge *bridge)
{
    if (port_is_open(bridge))
        uv_close((uv_handle_t *)&bridge->port_poll, on_port_closed);
}

/* Its clients connect again, and ask for the next queue pair. */
void datagrams_inspect(struct bridge *bridge)
{
    if (!port_is_open(bridge) || !datagram_port_is_leaving(bridge->port))
        return;
    log_line("no longer taking clients' datagrams: %s was removed", bridge->port->route.device);
    for (size_t i = 0; i < BRIDGE_MAX_VISITORS; i++) {
        if (bridge->visitors[i] != NULL && bridge->visitors[i]->datagrams.offered)
            visitor_close(bridge->visitors[i]);
    }
    datagrams_close(bridge);
}
