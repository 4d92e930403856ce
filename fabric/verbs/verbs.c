/* The fabric contract on libibverbs: hands each call and each completion to the right link. */
#include "fabric/verbs/verbs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "fabric/verbs/monitor.h"

#define POLL_BATCH 16

static struct verbs_fabric *verbs_of(struct fabric *fabric)
{
    return (struct verbs_fabric *)fabric;
}

static struct verbs_link *touch(struct fabric *fabric, int peer)
{
    return verbs_touch(verbs_of(fabric), peer);
}

/*
 * Empties the completion queue into the links. A destroyed queue pair may leave completions
 * behind, so this also runs before one is replaced: then none is taken for its successor's.
 */
static void collect(struct verbs_fabric *verbs)
{
    struct ibv_wc batch[POLL_BATCH];
    int count = POLL_BATCH;
    while (count == POLL_BATCH && verbs->local.adapter.context != NULL) {
        count = ibv_poll_cq(verbs->local.adapter.completions, POLL_BATCH, batch);
        for (int i = 0; i < count; i++)
            verbs_link_complete(verbs_touch(verbs, verbs_work_peer(batch[i].wr_id)), &batch[i]);
    }
    if (count < 0)
        verbs_monitor_lose_device(verbs, "the RDMA device's completion queue failed");
}

static void op_connect(struct fabric *fabric, int peer)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    struct verbs_link *link = touch(fabric, peer);
    if (link->state != VERBS_LINK_IDLE)
        return; /* an early set-up message has failed it */
    collect(verbs);

    struct error error;
    if (verbs_monitor_renew(verbs, &error) != 0 || verbs_link_connect(link, &error) != 0)
        verbs_link_fail(link, error.text);
    verbs_monitor_set_timer(verbs);
}

static void op_setup(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    struct verbs_link *link = touch(fabric, peer);
    struct error error;
    if (verbs_link_setup(link, bytes, length, &error) != 0)
        verbs_link_fail(link, error.text);
    verbs_monitor_set_timer(verbs_of(fabric));
}

static void op_disconnect(struct fabric *fabric, int peer)
{
    verbs_link_close(touch(fabric, peer));
    verbs_monitor_set_timer(verbs_of(fabric));
    verbs_monitor_describe(verbs_of(fabric));
}

static void op_publish(struct fabric *fabric, const void *beat)
{
    memcpy(verbs_of(fabric)->local.memory.beacon->beat, beat, FABRIC_BEAT_BYTES);
    verbs_monitor_check_device(verbs_of(fabric));
}

/* Only while the peer's device has answered our last read: a host that is gone could block us. */
static void refuse_old_writer(struct verbs_link *link)
{
    if (link->state == VERBS_LINK_UP && !link->control.reading)
        verbs_grant_refuse(&link->grant, &link->path);
}

/* Also does the work that was put off to keep it out of a failover. */
static void op_read_beat(struct fabric *fabric, int peer)
{
    struct verbs_link *link = touch(fabric, peer);
    refuse_old_writer(link);
    if (verbs_link_have_spare(link))
        verbs_control_read(&link->control, link->hello.beacon, sizeof(struct beacon));
}

static bool op_send(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    struct verbs_link *link = touch(fabric, peer);
    return link->state == VERBS_LINK_UP && verbs_control_send(&link->control, bytes, length);
}

static void op_revoke(struct fabric *fabric)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    if (verbs->holder == NO_MEMBER)
        return;
    struct verbs_link *link = &verbs->links[verbs->holder];
    verbs_grant_revoke(&link->grant, &link->control.pair, link->hello.control.first_psn);
    refuse_old_writer(link);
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
    struct verbs_link *link = touch(fabric, peer);
    if (!verbs_link_have_spare(link))
        return false;
    verbs_writer_ask(&link->writer, verbs_pair_take(&link->spare), request);
    return true;
}

static bool op_grant(struct fabric *fabric, int peer, const struct ticket *request,
                     struct ticket *answer)
{
    op_revoke(fabric);
    struct verbs_link *link = touch(fabric, peer);
    struct verbs_ticket asked;
    memcpy(&asked, request, sizeof asked);
    if (asked.header.version != VERBS_WIRE_VERSION || asked.header.kind != VERBS_WIRE_REQUEST ||
        !verbs_link_have_spare(link) ||
        !verbs_grant_open(&link->grant, verbs_pair_take(&link->spare), &link->path,
                          link->local->adapter.granted, asked.writer, answer))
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
    struct verbs_writer *writer = &verbs_of(fabric)->links[peer].writer;
    bool posted = verbs_writer_write(writer, pieces, count, token);
    if (writer->failure != NULL)
        touch(fabric, peer); /* otherwise its completion does that */
    return posted;
}

/* Links take turns, one event each, and the device is polled between rounds. */
static bool op_next(struct fabric *fabric, struct fabric_event *event)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    for (bool polled = false;;) {
        if (verbs->turn == 0) {
            if (polled)
                return false;
            if (verbs->ticking && clock_now_ns() >= verbs->next_poll_ns)
                verbs_monitor_poll(verbs); /* for an owner that never sleeps */
            collect(verbs);
            polled = true;
            verbs->turn = verbs->touched;
            continue;
        }
        int peer = __builtin_ctz(verbs->turn);
        verbs->turn &= verbs->turn - 1;
        if (verbs_link_next(&verbs->links[peer], event)) {
            if (event->kind == FABRIC_LINK_UP)
                verbs_monitor_describe(verbs);
            return true;
        }
        verbs->touched &= ~(1U << peer);
    }
}

/* Takes the channel's event, if it has come. False if the device is gone. */
static bool clear_channel(struct verbs_adapter *adapter)
{
    struct ibv_cq *queue = NULL;
    void *unused = NULL;
    if (adapter->channel == NULL)
        return true;
    if (ibv_get_cq_event(adapter->channel, &queue, &unused) != 0)
        return errno == EAGAIN || errno == EINTR;
    ibv_ack_cq_events(queue, 1);
    adapter->armed = false;
    return true;
}

/* Asks for an event on the channel at the next completion. False if the device is gone. */
static bool arm_channel(struct verbs_adapter *adapter)
{
    /* An event for completions that were polled long ago would end the sleep at once. */
    if (adapter->armed && !clear_channel(adapter))
        return false;
    if (!adapter->armed)
        adapter->armed = ibv_req_notify_cq(adapter->completions, 0) == 0;
    return adapter->armed;
}

static bool op_rest(struct fabric *fabric)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    if (verbs->local.adapter.context != NULL && !arm_channel(&verbs->local.adapter))
        verbs_monitor_lose_device(verbs, "the RDMA device no longer signals completions");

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
    struct verbs_adapter *adapter = &verbs->local.adapter;
    bool was_armed = adapter->armed;
    if (!clear_channel(adapter))
        verbs_monitor_lose_device(verbs, "the RDMA device was removed");

    /* A completion is in a hurry. Whatever else has come leaves the descriptor readable. */
    if (!was_armed || adapter->armed)
        verbs_monitor_poll(verbs);
}

static void op_close(struct fabric *fabric)
{
    struct verbs_fabric *verbs = verbs_of(fabric);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        verbs_grant_close(&verbs->links[peer].grant);

    /* Its page stays pinned, so peers can see the mark for as long as their links last. */
    if (verbs->local.memory.beacon != NULL)
        beacon_close(verbs->local.memory.beacon, verbs->beacon_path);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        verbs_link_close(&verbs->links[peer]);
    verbs_manager_close(&verbs->local.manager, verbs->local.epoll_fd);
    verbs_adapter_close(&verbs->local.adapter, verbs->local.epoll_fd);
    if (verbs->local.memory.proof != NULL)
        munmap(verbs->local.memory.proof, VERBS_PROOF_BYTES);
    if (verbs->timer_fd >= 0)
        close(verbs->timer_fd);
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
    const struct fabric_options *options = &verbs->local.options;
    struct epoll_event readable = {.events = EPOLLIN};
    verbs->fabric.fd = verbs->local.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    verbs->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (verbs->fabric.fd < 0 || verbs->timer_fd < 0 ||
        epoll_ctl(verbs->fabric.fd, EPOLL_CTL_ADD, verbs->timer_fd, &readable) != 0)
        return error_system(error, "cannot make an epoll set with a timer");
    if (snprintf(verbs->beacon_path, PATH_MAX, "%s/beacon", options->folder) >= PATH_MAX)
        return error_set(error, "the runtime folder's path is too long: %s", options->folder);

    void *proof = mmap(NULL, VERBS_PROOF_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (proof == MAP_FAILED)
        return error_system(error, "cannot allocate the pages that prove a link");
    verbs->local.memory = (struct verbs_memory){
        .beacon = beacon_open(verbs->beacon_path, error),
        .granted = options->region->granted,
        .granted_bytes = GRANTED_RING_OFFSET + options->region->ring_bytes,
        .feed = options->feed,
        .feed_bytes = options->feed_bytes,
        .proof = proof,
    };
    return verbs->local.memory.beacon != NULL ? verbs_monitor_renew(verbs, error) : -1;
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
    verbs->local.options = *options;
    verbs->holder = NO_MEMBER;
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        verbs->links[peer] = (struct verbs_link){.peer = peer, .local = &verbs->local};
    if (start(verbs, error) != 0) {
        op_close(&verbs->fabric);
        return NULL;
    }
    return &verbs->fabric;
}
