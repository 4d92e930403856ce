/* A client's datagram queue pair. Whatever goes wrong here, TCP carries on. */
#include <sys/epoll.h>

#include "client/remote/remote.h"
#include "common/base/clock.h"

/* The member acknowledges each datagram, and may send as many with replies. */
#define RECEIVES (2 * DATAGRAM_MAX_CREDITS)
#define SENDS (2 * DATAGRAM_MAX_CREDITS)
#define INSPECT_EVERY_NS SECOND
#define SEARCH_EVERY_NS (10 * SECOND)

static bool find_route(const struct remote *remote)
{
    struct remote_device *device = remote->device;
    if (device->ports > 0)
        return device->health == VERBS_SOUND;
    uint64_t now_ns = clock_now_ns();
    if (now_ns < device->search_at_ns)
        return false;
    struct sockaddr_storage own = {0};
    bool found =
        getsockname(remote->socket.fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
        verbs_route_find_toward(&device->route, &own, remote->offer.address.gid,
                                &remote->config->verbs);
    /* A search that leaves no device open has opened them all in vain. */
    device->search_at_ns = device->route.context == NULL ? now_ns + SEARCH_EVERY_NS : 0;
    return found;
}

void remote_open_datagrams(struct remote *remote)
{
    const struct datagram_address *theirs = &remote->offer.address;
    struct error error;
    struct epoll_event event = {.events = EPOLLIN};
    if (theirs->packet_bytes >= DATAGRAM_MIN_BYTES && find_route(remote))
        remote->port = datagram_port_open(&remote->device->route, RECEIVES, SENDS, &error);
    remote->device->ports += remote->port != NULL;
    if (remote->port == NULL || !datagram_port_find(remote->port, theirs, &remote->peer) ||
        epoll_ctl(remote->events, EPOLL_CTL_ADD, remote->port->channel->fd, &event) != 0) {
        remote_close_datagrams(remote);
        return;
    }
    remote->sender.piece_bytes = min_u64(theirs->packet_bytes, remote->port->address.packet_bytes) -
                                 sizeof(struct datagram_header);
    remote->datagrams = DATAGRAMS_OPEN;
}

void remote_close_datagrams(struct remote *remote)
{
    if (remote->port != NULL) {
        datagram_port_forget(remote->port, &remote->peer);
        remote->device->ports--;
    }
    datagram_port_close(remote->port);
    remote->port = NULL;
    remote->datagrams = DATAGRAMS_NEVER;
}

/* A new session starts without the queue pair, so nothing in flight has to be sorted out. */
void remote_inspect_device(struct remote *remote, uint64_t now_ns)
{
    struct remote_device *device = remote->device;
    if (device->route.context != NULL && now_ns >= device->inspect_at_ns) {
        device->inspect_at_ns = now_ns + INSPECT_EVERY_NS;
        device->health = (enum verbs_health)max_u64(device->health, verbs_inspect(&device->route));
    }
    if (device->health != VERBS_SOUND && remote->datagrams == DATAGRAMS_OPEN)
        remote_fail(remote, "on this host, %s", verbs_health_text(device->health));
    if (device->ports > 0)
        return;
    if (device->health >= VERBS_QUEUE_BROKEN)
        verbs_route_close(&device->route);
    device->health = VERBS_SOUND;
}

static void take_datagram(void *context, const struct datagram_arrival *arrival)
{
    struct remote *remote = context;
    struct datagram_header header;
    struct stream_piece piece;
    uint8_t plain[DATAGRAM_MAX_BYTES];
    if (!datagram_parse(arrival->packet, arrival->length, &header) ||
        !datagram_open(arrival->packet, arrival->length, &remote->key, true, plain, &piece))
        return;
    request_sender_hear(&remote->sender, &header, clock_now_ns());
    if (piece.length > 0 && remote_take_replies(remote, piece) != STREAM_TAKEN)
        remote->reply_missing = true;
}

void remote_receive_datagrams(struct remote *remote)
{
    datagram_port_receive(remote->port, take_datagram, remote);
}

static bool send_piece(struct remote *remote, uint8_t flags, uint64_t position, struct slice piece)
{
    uint8_t *packet = datagram_port_claim(remote->port);
    if (packet == NULL)
        return false;
    struct datagram_header header = {
        .flags = flags,
        .credits = DATAGRAM_MAX_CREDITS,
        .session = remote->offer.session,
        .position = position,
        .received = remote->replies.position,
    };
    datagram_port_send(remote->port, &remote->peer,
                       datagram_seal(packet, header, piece, &remote->key));
    return true;
}

void remote_send_datagram(struct remote *remote, struct stream_span span)
{
    static const uint8_t padding[DATAGRAM_MAX_BYTES];
    if (span.length == 0)
        (void)send_piece(remote, DATAGRAM_PROBE, 0, slice_of(padding, remote->sender.piece_bytes));
    else
        (void)send_piece(remote, 0, span.position,
                         ring_slice(&remote->requests.ring, span.position, span.length));
}

void remote_report_missing_reply(struct remote *remote)
{
    remote->reply_missing = !send_piece(remote, DATAGRAM_GAP, 0, slice_of(NULL, 0));
}
