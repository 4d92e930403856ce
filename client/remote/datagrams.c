/* A client's datagram queue pair. Whatever goes wrong here, TCP carries on. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "client/remote/remote.h"
#include "common/base/clock.h"

/* The member acknowledges each datagram, and may send as many with replies. */
#define RECEIVES (2 * DATAGRAM_MAX_CREDITS)
#define SENDS (2 * DATAGRAM_MAX_CREDITS)
#define MAX_GIDS 1024
#define INSPECT_EVERY_NS SECOND

enum fit {
    FIT_NONE,
    FIT_INFINIBAND,
    FIT_ROCE_V1,
    FIT_ROCE_V2,
};

struct search {
    const struct remote *remote;
    struct sockaddr_storage own; /* the address from which TCP reaches the member */
    struct ibv_gid_entry *table;
    struct datagram_device best;
    enum fit fit;
};

/* A RoCE GID is an IP address. An InfiniBand GID starts with its subnet's prefix. */
static enum fit fit_of(const struct search *search, const struct ibv_gid_entry *entry)
{
    if (entry->gid_index > UINT8_MAX)
        return FIT_NONE;
    if (entry->gid_type == IBV_GID_TYPE_IB)
        return entry->gid_index == 0 && memcmp(entry->gid.raw, search->remote->offer.address.gid,
                                               sizeof entry->gid.global.subnet_prefix) == 0
                   ? FIT_INFINIBAND
                   : FIT_NONE;
    struct sockaddr_in6 address = {.sin6_family = AF_INET6};
    memcpy(&address.sin6_addr, entry->gid.raw, sizeof address.sin6_addr);
    if (!address_same_host((const struct sockaddr *)&address,
                           (const struct sockaddr *)&search->own))
        return FIT_NONE;
    return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? FIT_ROCE_V2 : FIT_ROCE_V1;
}

static void search_device(struct search *search, struct ibv_device *device)
{
    struct ibv_context *context =
        device->transport_type == IBV_TRANSPORT_IB ? ibv_open_device(device) : NULL;
    if (context == NULL)
        return;
    const char *name = ibv_get_device_name(device);
    bool named = strcmp(name, search->remote->config->verbs.device) == 0;
    ssize_t count = ibv_query_gid_table(context, search->table, MAX_GIDS, 0);
    for (ssize_t i = 0; i < count; i++) {
        const struct ibv_gid_entry *entry = &search->table[i];
        enum fit fit = fit_of(search, entry);
        struct ibv_port_attr port;
        if (fit == FIT_NONE || fit < search->fit || (fit == search->fit && !named) ||
            ibv_query_port(context, (uint8_t)entry->port_num, &port) != 0 ||
            port.state != IBV_PORT_ACTIVE)
            continue;
        search->fit = fit;
        search->best = (struct datagram_device){
            .port = (uint8_t)entry->port_num,
            .gid_index = (uint8_t)entry->gid_index,
            .by_gid = fit != FIT_INFINIBAND || (port.flags & IBV_QPF_GRH_REQUIRED) != 0,
        };
        (void)snprintf(search->best.name, sizeof search->best.name, "%s", name);
    }
    ibv_close_device(context);
}

static bool find_device(const struct remote *remote, struct datagram_device *device)
{
    struct search search = {.remote = remote};
    socklen_t size = sizeof search.own;
    /* On a host without devices, libibverbs is not even asked, since it may print warnings. */
    if (access("/dev/infiniband", X_OK) != 0 ||
        getsockname(remote->socket, (struct sockaddr *)&search.own, &size) != 0)
        return false;
    search.table = calloc(MAX_GIDS, sizeof *search.table);
    struct ibv_device **list = search.table != NULL ? ibv_get_device_list(NULL) : NULL;
    for (size_t i = 0; list != NULL && list[i] != NULL; i++)
        search_device(&search, list[i]);
    if (list != NULL)
        ibv_free_device_list(list);
    free(search.table);
    *device = search.best;
    return search.fit != FIT_NONE;
}

void remote_open_datagrams(struct remote *remote)
{
    const struct datagram_address *theirs = &remote->offer.address;
    struct datagram_device device;
    struct error error;
    struct epoll_event event = {.events = EPOLLIN};
    if (theirs->packet_bytes >= DATAGRAM_MIN_BYTES && find_device(remote, &device))
        remote->port = datagram_port_open(&device, RECEIVES, SENDS, &error);
    if (remote->port == NULL || !datagram_port_find(remote->port, theirs, &remote->peer) ||
        epoll_ctl(remote->events, EPOLL_CTL_ADD, remote->port->channel->fd, &event) != 0) {
        remote_close_datagrams(remote);
        return;
    }
    remote->outflow.piece_bytes =
        min_u64(theirs->packet_bytes, remote->port->address.packet_bytes) -
        sizeof(struct datagram_header);
    remote->datagrams = DATAGRAMS_OPEN;
}

void remote_close_datagrams(struct remote *remote)
{
    if (remote->port != NULL)
        datagram_port_forget(remote->port, &remote->peer);
    datagram_port_close(remote->port);
    remote->port = NULL;
    remote->datagrams = DATAGRAMS_NEVER;
}

/* A new session starts without the queue pair, so nothing in flight has to be sorted out. */
void remote_inspect_device(struct remote *remote, uint64_t now_ns)
{
    if (remote->datagrams != DATAGRAMS_OPEN || now_ns < remote->inspect_at_ns)
        return;
    remote->inspect_at_ns = now_ns + INSPECT_EVERY_NS;
    if (datagram_port_is_leaving(remote->port))
        remote_fail(remote, "this host's RDMA device was removed");
}

static void take_datagram(void *context, const struct datagram_arrival *arrival)
{
    struct remote *remote = context;
    struct datagram_header header;
    struct stream_piece piece;
    if (!datagram_parse(arrival->packet, arrival->length, &header, &piece) ||
        !datagram_is_genuine(arrival->packet, arrival->length, &remote->key, true))
        return;
    outflow_hear(&remote->outflow, &header, clock_now_ns());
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

void remote_send_datagram(struct remote *remote, struct parcel parcel)
{
    static const uint8_t padding[DATAGRAM_MAX_BYTES];
    if (parcel.length == 0)
        (void)send_piece(remote, DATAGRAM_PROBE, 0, slice_of(padding, remote->outflow.piece_bytes));
    else
        (void)send_piece(remote, 0, parcel.position,
                         ring_slice(&remote->requests.ring, parcel.position, parcel.length));
}

void remote_report_missing_reply(struct remote *remote)
{
    remote->reply_missing = !send_piece(remote, DATAGRAM_GAP, 0, slice_of(NULL, 0));
}
