/* The fabric contract on libfabric: hands each call to the right link. */
#include "fabric/ofi/ofi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/config/address.h"
#include "fabric/ofi/handshake.h"

/* Enough for every peer's calls, and a bound should others keep coming. */
#define CLOSING_ROUNDS (4 * MAX_MEMBERS)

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
    return &ofi->links[peer];
}

static void op_connect(struct fabric *fabric, int peer)
{
    ofi_handshake_begin(touch(fabric, peer));
}

static void op_setup(struct fabric *fabric, int peer, const void *bytes, size_t length)
{
    ofi_handshake_take_hello(touch(fabric, peer), bytes, length);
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
        ofi_link_revoke(&ofi->links[ofi->holder]);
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
            ofi_collect_completions(ofi);
            if (clock_now_ns() >= ofi->events_due_ns)
                ofi_collect_events(ofi);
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

static bool op_rest(struct fabric *fabric)
{
    struct ofi_fabric *ofi = ofi_of(fabric);
    const struct ofi_provider *provider = &ofi->local.provider;
    for (unsigned left = ofi->touched; left != 0; left &= left - 1)
        if (ofi_link_has_event(&ofi->links[__builtin_ctz(left)]))
            return false;
    if (!ofi_provider_may_sleep(provider, &provider->completions->fid))
        return false;
    if (!ofi_may_have_events(ofi))
        return true;
    ofi->events_due_ns = 0;
    return false;
}

/* The descriptors are the provider's own. It clears them as next() and rest() drive it. */
static void op_wake(struct fabric *fabric)
{
    (void)fabric;
}

/* The provider frees a call that is half taken only as it sees that call end, or we refuse it. */
static void turn_callers_away(struct ofi_fabric *ofi)
{
    for (int round = 0; round < CLOSING_ROUNDS; round++) {
        ofi_collect_events(ofi);
        if (!ofi_pending_hang_up(&ofi->local.listener.pending) && !ofi->events_left)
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
