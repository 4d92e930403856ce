/* The simulated fabric's calls. */
#include "tests/sim/network.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/invariant.h"
#include "common/wire/member.h"

struct sim_ticket {
    uint64_t asked;
    uint64_t key;
};

static struct sim_port *port_of(struct fabric *fabric)
{
    return (struct sim_port *)fabric;
}

static struct sim_end *end_of(struct fabric *fabric, int peer)
{
    assert(port_of(fabric)->open && peer >= 0 && peer < SIM_MEMBERS &&
           peer != port_of(fabric)->index);
    return &port_of(fabric)->ends[peer];
}

static void before_call(struct fabric *fabric)
{
    struct network *network = port_of(fabric)->network;
    if (network->on_call != NULL)
        network->on_call(network->context, port_of(fabric)->host);
}

static bool is_willing(const struct sim_end *end)
{
    struct network *network = end->port->network;
    return end->session != 0 && !one_in(network->agenda, network->weather.refusal_odds);
}

static void sim_revoke(struct fabric *fabric)
{
    struct sim_port *port = port_of(fabric);
    if (port->holder == NO_MEMBER)
        return;
    before_call(fabric);
    transit_land_some(far_end(&port->ends[port->holder]));
    port->holder = NO_MEMBER;
    port->key = 0;
}

static void sim_abandon(struct fabric *fabric, int peer)
{
    struct sim_end *end = end_of(fabric, peer);
    transit_land_some(end);
    end->asked = end->key = 0;
    end->era++;
    end->first_write = end->next_write;
}

static void sim_connect(struct fabric *fabric, int peer)
{
    struct sim_end *end = end_of(fabric, peer);
    struct sim_end *far = far_end(end);
    end->connecting = true;
    if (!far->connecting)
        return;
    end->connecting = far->connecting = false;
    end->session = far->session = ++end->port->network->serial;
    parcel_deliver(end, parcel_new(FABRIC_LINK_UP, peer, NULL, 0));
    parcel_deliver(far, parcel_new(FABRIC_LINK_UP, far->peer, NULL, 0));
}

void network_break(struct network *network, int host, int peer)
{
    struct sim_end *end = &network->ports[host].ends[peer];
    if (end->session != 0 || end->connecting)
        parcel_deliver(end, parcel_new(FABRIC_LINK_DOWN, peer, NULL, 0));
}

/* This fabric sends no set-up messages, so any that comes is garbage. */
static void sim_setup(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    (void)bytes;
    (void)length;
    network_break(port_of(fabric)->network, port_of(fabric)->host, peer);
}

static void drop_parcels(struct parcel_list *list)
{
    while (list->count > 0)
        free(parcel_pop(list));
}

static void sim_disconnect(struct fabric *fabric, int peer)
{
    struct sim_port *port = port_of(fabric);
    struct sim_end *end = end_of(fabric, peer);
    if (port->holder == peer) {
        transit_land_some(far_end(end));
        port->holder = NO_MEMBER;
        port->key = 0;
    }
    sim_abandon(fabric, peer);
    drop_parcels(&end->inbox);
    drop_parcels(&end->outbox);
    port->with_mail = without_member(port->with_mail, peer);
    end->connecting = end->reading = false;
    end->session = 0;
}

static void sim_publish(struct fabric *fabric, const void *beat)
{
    memcpy(port_of(fabric)->beat, beat, FABRIC_BEAT_BYTES);
}

static void sim_read_beat(struct fabric *fabric, int peer)
{
    struct sim_end *end = end_of(fabric, peer);
    if (end->session == 0 || end->reading)
        return;
    end->reading = true;
    transit_begin(end, LANE_READS);
}

static bool sim_send(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    assert(length > 0 && length <= MAX_MESSAGE_BYTES);
    before_call(fabric);
    struct sim_end *end = end_of(fabric, peer);
    size_t queued = end->outbox.count + (is_joined(end) ? far_end(end)->inbox.count : 0);
    if (end->session == 0 || queued >= end->port->network->weather.queue_messages)
        return false;
    parcel_push(&end->outbox, parcel_new(FABRIC_MESSAGE, end->port->index, bytes, length));
    transit_begin(end, LANE_MESSAGES);
    return true;
}

static void write_ticket(struct ticket *ticket, struct sim_ticket contents)
{
    *ticket = (struct ticket){0};
    memcpy(ticket, &contents, sizeof contents);
}

static struct sim_ticket read_ticket(const struct ticket *ticket)
{
    struct sim_ticket contents;
    memcpy(&contents, ticket, sizeof contents);
    return contents;
}

static bool sim_ask(struct fabric *fabric, int peer, struct ticket *request)
{
    struct sim_end *end = end_of(fabric, peer);
    sim_abandon(fabric, peer);
    if (!is_willing(end))
        return false;
    end->asked = ++end->port->network->serial;
    write_ticket(request, (struct sim_ticket){.asked = end->asked});
    return true;
}

static bool sim_grant(struct fabric *fabric, int peer, const struct ticket *request,
                      struct ticket *answer)
{
    struct sim_port *port = port_of(fabric);
    before_call(fabric);
    sim_revoke(fabric);
    if (!is_willing(end_of(fabric, peer)))
        return false;
    port->holder = peer;
    port->key = ++port->network->serial;
    write_ticket(answer, (struct sim_ticket){read_ticket(request).asked, port->key});
    return true;
}

static bool sim_accept(struct fabric *fabric, int peer, const struct ticket *answer)
{
    struct sim_end *end = end_of(fabric, peer);
    struct sim_ticket contents = read_ticket(answer);
    if (end->asked == 0 || contents.asked != end->asked || !is_willing(end))
        return false;
    end->asked = 0;
    end->key = contents.key;
    return true;
}

static void add_fragments(struct sim_write *write, struct piece piece, struct agenda *agenda)
{
    for (uint64_t splits = draw_below(agenda, 3); splits > 0 && piece.length > 1; splits--) {
        uint32_t length = (uint32_t)draw_between(agenda, 1, piece.length - 1);
        write->fragments[write->unlanded++] = (struct piece){piece.source, piece.offset, length};
        piece = (struct piece){(const uint8_t *)piece.source + length, piece.offset + length,
                               piece.length - length};
    }
    write->fragments[write->unlanded++] = piece;
}

static bool sim_write(struct fabric *fabric, int peer, const struct piece *pieces, size_t count,
                      uint64_t token)
{
    assert(count > 0 && count <= MAX_WRITE_PIECES);
    before_call(fabric);
    struct sim_end *end = end_of(fabric, peer);
    if (end->key == 0 || end->next_write - end->first_write == SIM_WRITES)
        return false;
    struct sim_write *write = &end->writes[end->next_write++ % SIM_WRITES];
    uint64_t room = far_end(end)->port->granted_bytes;
    write->token = token;
    write->refused = false;
    write->unlanded = 0;
    for (size_t i = 0; i < count; i++) {
        struct piece piece = pieces[i];
        assert(piece.length > 0);
        if (piece.length <= COPIED_PIECE_BYTES)
            piece.source = memcpy(write->copies[i], piece.source, piece.length);
        if (piece.offset > room || piece.length > room - piece.offset)
            write->refused = true;
        else
            add_fragments(write, piece, end->port->network->agenda);
    }
    for (size_t i = 0; i < write->unlanded; i++)
        write->first_bytes[i] = *(const uint8_t *)write->fragments[i].source;
    transit_begin(end, LANE_WRITES);
    return true;
}

static bool sim_next(struct fabric *fabric, struct fabric_event *event)
{
    struct sim_port *port = port_of(fabric);
    while (port->with_mail != 0) {
        int peer =
            next_member(port->with_mail, (int)draw_below(port->network->agenda, SIM_MEMBERS));
        struct sim_end *end =
            &port->ends[peer != NO_MEMBER ? peer : next_member(port->with_mail, peer)];
        free(port->delivered);
        port->delivered = parcel_pop(&end->inbox);
        if (end->inbox.count == 0)
            port->with_mail = without_member(port->with_mail, end->peer);
        *event = port->delivered->event;
        if (event->kind == FABRIC_BEAT || event->kind == FABRIC_CRASHED)
            end->reading = false;
        bool is_completion = event->kind == FABRIC_WRITTEN || event->kind == FABRIC_WRITE_FAILED;
        if (!is_completion || port->delivered->era == end->era)
            return true;
    }
    return false;
}

static bool sim_rest(struct fabric *fabric)
{
    return port_of(fabric)->with_mail == 0;
}

static void sim_wake(struct fabric *fabric)
{
    (void)fabric;
}

static void sim_close(struct fabric *fabric)
{
    struct sim_port *port = port_of(fabric);
    for (int peer = 0; peer < SIM_MEMBERS; peer++) {
        if (peer != port->index)
            sim_disconnect(fabric, peer);
    }
    free(port->delivered);
    port->delivered = NULL;
    port->open = false;
    port->marked = true;
}

void network_power_off(struct network *network, int host)
{
    if (network->ports[host].open)
        sim_close(&network->ports[host].fabric);
    network->ports[host].marked = false;
}

struct fabric *network_open(struct network *network, int host, uint8_t *granted,
                            uint64_t granted_bytes)
{
    static const struct fabric_ops ops = {
        sim_connect, sim_setup, sim_disconnect, sim_publish, sim_read_beat, sim_send,
        sim_ask,     sim_grant, sim_accept,     sim_revoke,  sim_abandon,   sim_write,
        sim_next,    sim_rest,  sim_wake,       sim_close,
    };
    struct sim_port *port = &network->ports[host];
    port->fabric = (struct fabric){.ops = &ops, .name = "sim", .fd = -1};
    port->open = true;
    port->marked = false;
    port->granted = granted;
    port->granted_bytes = granted_bytes;
    memset(port->beat, 0, sizeof port->beat);
    return &port->fabric;
}

void network_cut(struct network *network, int from, int to, unsigned lanes)
{
    struct sim_end *end = &network->ports[from].ends[to];
    unsigned healed = end->cut & ~lanes;
    end->cut = lanes;
    for (enum lane lane = 0; healed != 0 && lane < LANES; lane++) {
        transit_begin(end, lane);
        transit_begin(far_end(end), lane);
    }
}

void network_init(struct network *network, struct agenda *agenda, struct weather weather)
{
    network->agenda = agenda;
    network->weather = weather;
    for (int host = 0; host < SIM_HOSTS; host++) {
        struct sim_port *port = &network->ports[host];
        port->network = network;
        port->host = host;
        port->index = index_of(host);
        port->holder = NO_MEMBER;
        for (int peer = 0; peer < SIM_MEMBERS; peer++) {
            port->ends[peer].port = port;
            port->ends[peer].peer = port->ends[peer].far_host = peer;
        }
    }
}

void network_free(struct network *network)
{
    for (int host = 0; host < SIM_HOSTS; host++)
        network_power_off(network, host);
}
