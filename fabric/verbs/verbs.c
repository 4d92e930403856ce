/* The fabric contract on libibverbs: hands each call and each completion to the right link. */
#include "fabric/verbs/verbs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/invariant.h"
#include "fabric/verbs/exchange.h"

#define POLL_BATCH 16

static struct verbs_fabric *verbs_of(struct fabric *fabric)
{
    return (struct verbs_fabric *)fabric;
}

/* Any call may leave a link with something to report. */
static struct verbs_link *touch(struct fabric *fabric, int peer)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    assert(peer >= 0 && peer < MAX_MEMBERS && peer != verbs->options.self);
    verbs->touched |= 1U << peer;
    return &verbs->links[peer];
}

static void close_adapter(struct verbs_fabric *verbs, const char *why)
{
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        if (verbs->links[peer].state == VERBS_LINK_IDLE)
            continue;
        struct verbs_link *link = touch(&verbs->fabric, peer);
        verbs_link_detach(link);
        verbs_link_fail(link, why);
    }
    verbs_adapter_close(&verbs->adapter, verbs->fabric.fd);
}

/*
 * Empties the completion queue into the links. A destroyed queue pair may leave completions
 * behind, so this also runs before one is replaced: then none is taken for its successor's.
 */
static void collect(struct verbs_fabric *verbs)
{
    struct ibv_wc batch[POLL_BATCH];
    int count = POLL_BATCH;
    while (count == POLL_BATCH && verbs->adapter.context != NULL) {
        count = ibv_poll_cq(verbs->adapter.completions, POLL_BATCH, batch);
        for (int i = 0; i < count; i++) {
            struct verbs_link *link = touch(&verbs->fabric, verbs_work_peer(batch[i].wr_id));
            if (verbs_work_kind(batch[i].wr_id) == VERBS_WORK_WRITE)
                verbs_writer_complete(&link->writer, &batch[i]);
            else
                verbs_control_complete(&link->control, &batch[i]);
        }
    }
    if (count < 0)
        close_adapter(verbs, "the RDMA device's completion queue failed");
}

/* Finds the route afresh, and follows it to another device if the address has moved there. */
static int find_route(struct verbs_fabric *verbs, struct verbs_route *route, struct error *error)
{
    struct verbs_adapter *adapter = &verbs->adapter;
    const struct fabric_options *options = &verbs->options;
    if (verbs_route_find(route, &options->address, &options->verbs, adapter->context, error) != 0)
        return -1;
    if (!verbs_adapter_is(adapter, route->device)) {
        close_adapter(verbs, "the RDMA device was reset or replaced");
        if (verbs_adapter_open(adapter, route->device, &verbs->memory, verbs->fabric.fd, error))
            return -1;
    }
    (void)snprintf(verbs->fabric.details, sizeof verbs->fabric.details,
                   "%s port %u, GID %u (%s), MTU %u, inline %u", route->device, route->port,
                   route->gid_index, verbs_route_kind(route->type), 128U << route->mtu,
                   adapter->inline_bytes);
    return 0;
}

static void op_connect(struct fabric *fabric, int peer)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    struct verbs_link *link = touch(fabric, peer);
    if (link->state != VERBS_LINK_IDLE)
        return; /* an early set-up message has failed it */
    collect(verbs);

    struct verbs_route route;
    struct error error;
    if (find_route(verbs, &route, &error) != 0 ||
        verbs_link_open(link, &verbs->adapter, &route, &error) != 0)
        verbs_link_fail(link, error.text);
    else
        verbs_exchange_begin(link, &verbs->options);
}

static void op_setup(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    verbs_exchange_receive(touch(fabric, peer), &verbs_of(fabric)->options, bytes, length);
}

static void op_disconnect(struct fabric *fabric, int peer)
{
    verbs_link_close(touch(fabric, peer));
}

static void op_publish(struct fabric *fabric, const void *beat)
{
    memcpy(verbs_of(fabric)->memory.beacon->beat, beat, FABRIC_BEAT_BYTES);
}

static void op_read_beat(struct fabric *fabric, int peer)
{
    verbs_link_read_beat(touch(fabric, peer));
}

static bool op_send(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    struct verbs_link *link = touch(fabric, peer);
    return link->state == VERBS_LINK_UP && verbs_control_send(&link->control, bytes, length);
}

static void op_revoke(struct fabric *fabric)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    if (verbs->holder != NO_MEMBER)
        verbs_link_revoke(&verbs->links[verbs->holder]);
    verbs->holder = NO_MEMBER;
}

static void op_abandon(struct fabric *fabric, int peer)
{
    verbs_writer_abandon(&touch(fabric, peer)->writer);
}

static bool op_ask(struct fabric *fabric, int peer, struct ticket *request)
{
    op_abandon(fabric, peer);
    collect(verbs_of(fabric));
    return verbs_link_ask(touch(fabric, peer), request);
}

static bool op_grant(struct fabric *fabric, int peer, const struct ticket *request,
                     struct ticket *answer)
{
    op_revoke(fabric);
    if (!verbs_link_grant(touch(fabric, peer), request, answer))
        return false;
    verbs_of(fabric)->holder = peer;
    return true;
}

static bool op_accept(struct fabric *fabric, int peer, const struct ticket *answer)
{
    struct verbs_link *link = touch(fabric, peer);
    return link->state == VERBS_LINK_UP && verbs_writer_accept(&link->writer, &link->path, answer);
}

static bool op_write(struct fabric *fabric, int peer, const struct piece *pieces, size_t count,
                     uint64_t token)
{
    return verbs_writer_write(&touch(fabric, peer)->writer, pieces, count, token);
}

/* Links take turns, one event each, and the device is polled between rounds. */
static bool op_next(struct fabric *fabric, struct fabric_event *event)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    for (bool polled = false;;) {
        if (verbs->turn == 0) {
            if (polled)
                return false;
            collect(verbs);
            polled = true;
            verbs->turn = verbs->touched;
            continue;
        }
        int peer = __builtin_ctz(verbs->turn);
        verbs->turn &= verbs->turn - 1;
        if (verbs_link_next(&verbs->links[peer], event))
            return true;
        verbs->touched &= ~(1U << peer);
    }
}

static bool op_rest(struct fabric *fabric)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    if (verbs->adapter.context != NULL && !verbs_adapter_arm(&verbs->adapter))
        close_adapter(verbs, "the RDMA device no longer signals completions");

    /* Arming says nothing of the completions that came before it. */
    collect(verbs);
    for (unsigned left = verbs->touched; left != 0; left &= left - 1)
        if (verbs_link_has_event(&verbs->links[__builtin_ctz(left)]))
            return false;
    return true;
}

static void op_wake(struct fabric *fabric)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    if (!verbs_adapter_clear(&verbs->adapter))
        close_adapter(verbs, "the RDMA device was removed");
}

static void op_close(struct fabric *fabric)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        verbs_grant_close(&verbs->links[peer].grant);

    /* Its page stays pinned, so peers can see the mark for as long as their links last. */
    if (verbs->memory.beacon != NULL)
        beacon_close(verbs->memory.beacon, verbs->beacon_path);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        verbs_link_close(&verbs->links[peer]);
    verbs_adapter_close(&verbs->adapter, fabric->fd);
    if (fabric->fd >= 0)
        close(fabric->fd);
    free(verbs);
}

static const struct fabric_ops ops = {
    .connect = op_connect,
    .setup = op_setup,
    .disconnect = op_disconnect,
    .publish = op_publish,
    .read_beat = op_read_beat,
    .send = op_send,
    .ask = op_ask,
    .grant = op_grant,
    .accept = op_accept,
    .revoke = op_revoke,
    .abandon = op_abandon,
    .write = op_write,
    .next = op_next,
    .rest = op_rest,
    .wake = op_wake,
    .close = op_close,
};

static int start(struct verbs_fabric *verbs, struct error *error)
{
    const struct fabric_options *options = &verbs->options;
    verbs->fabric.fd = epoll_create1(EPOLL_CLOEXEC);
    if (verbs->fabric.fd < 0)
        return error_system(error, "cannot make an epoll set");
    if (snprintf(verbs->beacon_path, PATH_MAX, "%s/beacon", options->folder) >= PATH_MAX)
        return error_set(error, "the runtime folder's path is too long: %s", options->folder);

    verbs->memory = (struct verbs_memory){
        .beacon = beacon_open(verbs->beacon_path, error),
        .granted = options->region->granted,
        .granted_bytes = GRANTED_RING_OFFSET + options->region->ring_bytes,
        .feed = options->feed,
        .feed_bytes = options->feed_bytes,
    };
    struct verbs_route route;
    return verbs->memory.beacon != NULL ? find_route(verbs, &route, error) : -1;
}

struct fabric *verbs_fabric_open(const struct fabric_options *options, struct error *error)
{
    struct verbs_fabric *verbs = calloc(1, sizeof *verbs);
    if (verbs == NULL) {
        error_system(error, "cannot allocate the verbs fabric");
        return NULL;
    }
    verbs->fabric.ops = &ops;
    verbs->fabric.name = "verbs";
    verbs->options = *options;
    verbs->holder = NO_MEMBER;
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        verbs->links[peer].peer = peer;
    if (start(verbs, error) != 0) {
        op_close(&verbs->fabric);
        return NULL;
    }
    return &verbs->fabric;
}
