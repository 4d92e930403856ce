/* The fabric contract on libfabric: hands each call, and each entry of its queues, to a link. */
#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_eq.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "fabric/ofi/link.h"

#define COMPLETION_BATCH 64

/* So that a flood of calls cannot keep the thread from its heartbeats. */
#define EVENT_BATCH 16

/* Connections change seldom, and looking costs a system call. A sleeper is woken at once. */
#define EVENT_INTERVAL_NS MILLISECOND

/*
 * After a sleep of this length, most likely a timer has ended it. One look at the descriptor then
 * spares the provider's several, for as long as a short step takes.
 */
#define LONG_SLEEP_NS MILLISECOND
#define CALM_NS (100 * MICROSECOND)

/* The most that a provider carries with a call. */
#define CALL_ROOM 256

/* Enough for every peer's calls, and a bound should others keep coming. */
#define CLOSING_ROUNDS (4 * MAX_MEMBERS)

struct ofi_fabric {
    struct fabric fabric;
    struct ofi_local local;
    struct beacon *beacon;
    char beacon_path[PATH_MAX];
    bool started;

    int holder;             /* of the latest grant on our ring, or NO_MEMBER */
    unsigned touched;       /* the links that may have an event, a bit each */
    unsigned turn;          /* those of them still to be asked in this round */
    uint64_t events_due_ns; /* when next to read the event queue */
    bool events_left;       /* in it, for which its descriptor may not turn readable */
    bool has_rested;        /* since it was last due */
    uint64_t rested_ns;     /* when rest() last gave true, or zero */
    uint64_t calm_until_ns; /* the provider is as rest() left it, and had nothing at waking */

    struct ofi_link links[MAX_MEMBERS];
    struct ofi_link_buffers buffers[MAX_MEMBERS];
};

/* Whether it is safe to sleep on that queue's descriptor. May make progress. */
static bool may_sleep(const struct ofi_provider *provider, struct fid *queue)
{
    return fi_trywait(provider->fabric, &queue, 1) == FI_SUCCESS;
}

static void fail_all(struct ofi_fabric *ofi, ssize_t result, const char *action)
{
    struct error error;
    ofi_check(result, action, &error);
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        if (ofi->links[peer].state != OFI_LINK_IDLE) {
            ofi_link_fail(&ofi->links[peer], error.text);
            ofi->touched |= 1U << peer;
        }
    }
}

static void complete(struct ofi_fabric *ofi, const void *context, size_t length, int failure)
{
    struct ofi_work work = ofi_work_unpack(context);
    /* A provider also reports the failures of what it does for a peer, which have no label. */
    if (work.connection == 0 || work.peer >= MAX_MEMBERS)
        return;
    ofi_link_note_completion(&ofi->links[work.peer], work, length, failure);
    ofi->touched |= 1U << work.peer;
}

/* Says whether there may be more. */
static bool read_completions(struct ofi_fabric *ofi)
{
    struct fid_cq *queue = ofi->local.provider.completions;
    struct fi_cq_msg_entry batch[COMPLETION_BATCH];
    ssize_t count = fi_cq_read(queue, batch, COMPLETION_BATCH);
    for (ssize_t i = 0; i < count; i++)
        complete(ofi, batch[i].op_context, batch[i].len, 0);
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry entry = {0};
        if (fi_cq_readerr(queue, &entry, 0) != 1)
            return false;
        complete(ofi, entry.op_context, 0, entry.err != 0 ? entry.err : FI_EOTHER);
        return true;
    }
    if (count < 0 && count != -FI_EAGAIN)
        fail_all(ofi, count, "read the completion queue");
    return count == COMPLETION_BATCH;
}

/* Lets the provider make progress, and hands what it reports to the links, as collect_events(). */
static void collect_completions(struct ofi_fabric *ofi)
{
    while (read_completions(ofi))
        continue;
}

static void note_connection(struct ofi_fabric *ofi, const struct fid *endpoint, int failure)
{
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        if (ofi_link_note_connection(&ofi->links[peer], endpoint, failure))
            ofi->touched |= 1U << peer;
}

static void take_call(struct ofi_fabric *ofi, struct fi_info *info, const void *bytes,
                      size_t length)
{
    /* Some providers pad what the caller sent. */
    struct ofi_call call = {.caller = MAX_MEMBERS};
    if (length >= sizeof call)
        memcpy(&call, bytes, sizeof call);
    bool listed = call.caller < MAX_MEMBERS;
    if (!listed || !ofi_link_answer(&ofi->links[call.caller], &call, info))
        fi_reject(ofi->local.listener.endpoint, info->handle, NULL, 0);
    if (listed)
        ofi->touched |= 1U << call.caller;
    ofi_library.freeinfo(info);
}

static bool read_failed_event(struct ofi_fabric *ofi)
{
    struct fi_eq_err_entry entry = {0};
    if (fi_eq_readerr(ofi->local.provider.events, &entry, 0) <= 0)
        return false;
    note_connection(ofi, entry.fid, entry.err != 0 ? entry.err : FI_EOTHER);
    return true;
}

/* Says whether there may be more. */
static bool read_event(struct ofi_fabric *ofi)
{
    struct fi_eq_cm_entry entry;
    alignas(struct fi_eq_cm_entry) uint8_t bytes[sizeof entry + CALL_ROOM];
    uint32_t kind;
    ssize_t length = fi_eq_read(ofi->local.provider.events, &kind, bytes, sizeof bytes, 0);
    if (length == -FI_EAVAIL)
        return read_failed_event(ofi);
    if (length < 0 && length != -FI_EAGAIN)
        fail_all(ofi, length, "read the event queue");
    if (length < (ssize_t)sizeof entry)
        return false;

    memcpy(&entry, bytes, sizeof entry);
    if (kind == FI_CONNREQ)
        take_call(ofi, entry.info, bytes + sizeof entry, (size_t)length - sizeof entry);
    else if (kind == FI_CONNECTED || kind == FI_SHUTDOWN)
        note_connection(ofi, entry.fid, kind == FI_CONNECTED ? 0 : FI_ESHUTDOWN);
    return true;
}

/* Any call on the queue may accept a connection, so each is counted, and none is made idly. */
static void read_events(struct ofi_fabric *ofi)
{
    const struct ofi_provider *provider = &ofi->local.provider;
    unsigned calls = 1;
    ofi->calm_until_ns = 0;
    while (read_event(ofi) && calls < EVENT_BATCH)
        calls++;
    ofi->events_left = !may_sleep(provider, &provider->events->fid);
    ofi_listener_note_calls(&ofi->local.listener, calls + 1);
}

static bool may_have_events(const struct ofi_fabric *ofi)
{
    struct pollfd queue = {.fd = ofi->local.listener.events_fd, .events = POLLIN};
    return ofi->events_left || poll(&queue, 1, 0) != 0;
}

static void collect_events(struct ofi_fabric *ofi)
{
    /* An owner that has lately gone to sleep will soon do so again, and rest() looks then. */
    if (ofi->events_left || (!ofi->has_rested && may_have_events(ofi)))
        read_events(ofi);
    ofi->has_rested = false;
    uint64_t now_ns = clock_now_ns();
    ofi->events_due_ns = now_ns + EVENT_INTERVAL_NS;
    ofi_listener_tend(&ofi->local.listener, now_ns);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        if (ofi_link_expire(&ofi->links[peer], now_ns))
            ofi->touched |= 1U << peer;
}

static struct ofi_fabric *ofi_of(struct fabric *fabric)
{
    return (struct ofi_fabric *)fabric;
}

/* Any call may leave a link with something to report. */
static struct ofi_link *touch(struct fabric *fabric, int peer)
{
    struct ofi_fabric *ofi = ofi_of(fabric);
    assert(peer >= 0 && peer < MAX_MEMBERS && peer != ofi->local.options.self);
    ofi->touched |= 1U << peer;
    ofi->calm_until_ns = 0;
    return &ofi->links[peer];
}

static void op_connect(struct fabric *fabric, int peer)
{
    ofi_link_begin(touch(fabric, peer));
}

static void op_setup(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    ofi_link_take_hello(touch(fabric, peer), bytes, length);
}

static void op_disconnect(struct fabric *fabric, int peer)
{
    ofi_link_close(touch(fabric, peer));
}

static void op_publish(struct fabric *fabric, const void *beat)
{
    memcpy(ofi_of(fabric)->beacon->beat, beat, FABRIC_BEAT_BYTES);
}

static void op_read_beat(struct fabric *fabric, int peer)
{
    struct ofi_link *link = touch(fabric, peer);
    if (ofi_link_works(link))
        ofi_control_read(&link->control, &link->hello.beacon);
}

static bool op_send(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    struct ofi_link *link = touch(fabric, peer);
    return ofi_link_works(link) && ofi_control_send(&link->control, bytes, length);
}

static void op_revoke(struct fabric *fabric)
{
    struct ofi_fabric *ofi = ofi_of(fabric);
    if (ofi->holder != NO_MEMBER)
        ofi_link_revoke(touch(fabric, ofi->holder));
    ofi->holder = NO_MEMBER;
}

static void op_abandon(struct fabric *fabric, int peer)
{
    ofi_writer_abandon(&touch(fabric, peer)->writer);
}

static bool op_ask(struct fabric *fabric, int peer, struct ticket *request)
{
    struct ofi_link *link = touch(fabric, peer);
    ofi_writer_abandon(&link->writer);
    if (!ofi_link_works(link))
        return false;
    ofi_writer_ask(&link->writer, request);
    return true;
}

static bool op_grant(struct fabric *fabric, int peer, const struct ticket *request,
                     struct ticket *answer)
{
    op_revoke(fabric);
    if (!ofi_link_grant(touch(fabric, peer), request, answer))
        return false;
    ofi_of(fabric)->holder = peer;
    return true;
}

static bool op_accept(struct fabric *fabric, int peer, const struct ticket *answer)
{
    struct ofi_link *link = touch(fabric, peer);
    return ofi_link_works(link) && ofi_writer_accept(&link->writer, answer);
}

static bool op_write(struct fabric *fabric, int peer, const struct piece *pieces, size_t count,
                     uint64_t token)
{
    return ofi_writer_write(&touch(fabric, peer)->writer, pieces, count, token);
}

/* Links take turns, one event each, and the provider is polled between rounds. */
static bool op_next(struct fabric *fabric, struct fabric_event *event)
{
    struct ofi_fabric *ofi = ofi_of(fabric);
    for (bool polled = false;;) {
        if (ofi->turn == 0) {
            if (polled)
                return false;
            uint64_t now_ns = clock_now_ns();
            if (now_ns >= ofi->calm_until_ns) {
                ofi->calm_until_ns = 0;
                collect_completions(ofi);
            }
            if (now_ns >= ofi->events_due_ns)
                collect_events(ofi);
            polled = true;
            ofi->turn = ofi->touched;
            continue;
        }
        int peer = __builtin_ctz(ofi->turn);
        ofi->turn &= ofi->turn - 1;
        if (ofi_link_next(&ofi->links[peer], event))
            return true;
        ofi->touched &= ~(1U << peer);
    }
}

static bool prepare_to_sleep(struct ofi_fabric *ofi)
{
    const struct ofi_provider *provider = &ofi->local.provider;
    for (unsigned left = ofi->touched; left != 0; left &= left - 1)
        if (ofi_link_has_event(&ofi->links[__builtin_ctz(left)]))
            return false;
    if (ofi->calm_until_ns != 0)
        return true;
    if (!may_sleep(provider, &provider->completions->fid))
        return false;
    ofi->events_left = may_have_events(ofi);
    if (ofi->events_left)
        ofi->events_due_ns = 0;
    return !ofi->events_left;
}

static bool op_rest(struct fabric *fabric)
{
    struct ofi_fabric *ofi = ofi_of(fabric);
    ofi->has_rested = prepare_to_sleep(ofi);
    ofi->rested_ns = ofi->has_rested ? clock_now_ns() : 0;
    return ofi->has_rested;
}

/* The descriptors are the provider's own. It clears them as next() and rest() drive it. */
static void op_wake(struct fabric *fabric)
{
    struct ofi_fabric *ofi = ofi_of(fabric);
    uint64_t now_ns = clock_now_ns();
    bool is_calm = ofi->rested_ns != 0 && now_ns - ofi->rested_ns >= LONG_SLEEP_NS &&
                   poll(&(struct pollfd){.fd = fabric->fd, .events = POLLIN}, 1, 0) == 0;
    ofi->calm_until_ns = is_calm ? now_ns + CALM_NS : 0;
    ofi->rested_ns = 0;
}

/* The provider frees a call that is half taken only as it sees that call end, or we refuse it. */
static void turn_callers_away(struct ofi_fabric *ofi)
{
    for (int round = 0; round < CLOSING_ROUNDS; round++) {
        ofi->has_rested = false;
        collect_events(ofi);
        if (!ofi_listener_hang_up(&ofi->local.listener) && !ofi->events_left)
            return;
    }
}

static void op_close(struct fabric *fabric)
{
    struct ofi_fabric *ofi = ofi_of(fabric);
    struct ofi_local *local = &ofi->local;
    if (ofi->started) {
        for (int peer = 0; peer < MAX_MEMBERS; peer++)
            ofi_link_close(&ofi->links[peer]);
        turn_callers_away(ofi);
    }
    ofi_listener_close(&local->listener);
    ofi_memory_release(&local->beacon);
    ofi_memory_release(&local->sources.feed);
    ofi_memory_release(&local->sources.granted);
    ofi_memory_release(&local->sources.buffers);
    ofi_provider_close(&local->provider);
    if (ofi->beacon != NULL)
        beacon_close(ofi->beacon, ofi->beacon_path);
    if (fabric->fd >= 0)
        close(fabric->fd);
    free(ofi);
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

/* Of these, peers can reach only the beacon. The ring gets a key of its own with each grant. */
static int register_memory(struct ofi_fabric *ofi, struct error *error)
{
    struct ofi_local *local = &ofi->local;
    const struct ofi_provider *provider = &local->provider;
    const struct fabric_options *options = &local->options;
    struct ofi_sources *sources = &local->sources;
    if (ofi_memory_register(&sources->buffers, provider, ofi->buffers, sizeof ofi->buffers,
                            FI_SEND | FI_RECV | FI_READ | FI_WRITE, error) != 0 ||
        ofi_memory_register(&sources->granted, provider, options->region->granted,
                            GRANTED_RING_OFFSET + options->region->ring_bytes, FI_WRITE,
                            error) != 0 ||
        ofi_memory_register(&sources->feed, provider, options->feed, options->feed_bytes, FI_WRITE,
                            error) != 0)
        return -1;
    return ofi_memory_register(&local->beacon, provider, ofi->beacon, sizeof *ofi->beacon,
                               FI_REMOTE_READ, error);
}

static void describe(struct ofi_fabric *ofi)
{
    const struct fi_info *info = ofi->local.provider.info;
    char address[ADDRESS_TEXT_BYTES];
    address_format((const struct sockaddr *)&ofi->local.listener.address, address, sizeof address);
    uint32_t version = ofi_library.version();
    (void)snprintf(ofi->fabric.details, sizeof ofi->fabric.details,
                   "libfabric %hu.%hu, provider %.16s on %.16s, at %.54s",
                   (uint16_t)FI_MAJOR(version), (uint16_t)FI_MINOR(version),
                   info->fabric_attr->prov_name, info->domain_attr->name, address);
}

static int start(struct ofi_fabric *ofi, struct error *error)
{
    struct ofi_local *local = &ofi->local;
    const struct fabric_options *options = &local->options;
    ofi->fabric.fd = epoll_create1(EPOLL_CLOEXEC);
    if (ofi->fabric.fd < 0)
        return error_system(error, "cannot make an epoll set");
    if (snprintf(ofi->beacon_path, PATH_MAX, "%s/beacon", options->folder) >= PATH_MAX)
        return error_set(error, "the runtime folder's path is too long: %s", options->folder);
    ofi->beacon = beacon_open(ofi->beacon_path, error);
    if (ofi->beacon == NULL || ofi_fabric_load(error) != 0 ||
        ofi_provider_open(&local->provider, &options->ofi, &options->address, ofi->fabric.fd,
                          error) != 0 ||
        register_memory(ofi, error) != 0 ||
        ofi_listener_open(&local->listener, &local->provider, &options->address, error) != 0)
        return -1;
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        ofi_link_init(&ofi->links[peer], peer, local, &ofi->buffers[peer]);
    describe(ofi);
    ofi->fabric.reads_are_costly = local->listener.on_sockets;
    ofi->started = true;
    return 0;
}

struct fabric *ofi_fabric_open(const struct fabric_options *options, struct error *error)
{
    struct ofi_fabric *ofi = calloc(1, sizeof *ofi);
    if (ofi == NULL) {
        error_system(error, "cannot allocate the ofi fabric");
        return NULL;
    }
    ofi->fabric.ops = &ops;
    ofi->fabric.name = "ofi";
    ofi->local.options = *options;
    ofi->holder = NO_MEMBER;
    ofi->events_left = true;
    if (start(ofi, error) != 0) {
        op_close(&ofi->fabric);
        return NULL;
    }
    return &ofi->fabric;
}
