/* Reads the provider's two queues, and hands each entry to its link. */
#include <poll.h>
#include <rdma/fi_eq.h>
#include <stdalign.h>
#include <string.h>

#include "common/base/clock.h"
#include "fabric/ofi/handshake.h"
#include "fabric/ofi/ofi.h"

#define COMPLETION_BATCH 64

/* So that a flood of calls cannot keep the thread from its heartbeats. */
#define EVENT_BATCH 16

/* Connections change seldom, and looking costs a system call. A sleeper is woken at once. */
#define EVENT_INTERVAL_NS MILLISECOND

/* The most that a provider carries with a call. */
#define CALL_ROOM 256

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

void ofi_collect_completions(struct ofi_fabric *ofi)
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
    if (!listed || !ofi_handshake_answer(&ofi->links[call.caller], &call, info))
        ofi_listener_refuse(&ofi->local.listener, info);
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
    while (read_event(ofi) && calls < EVENT_BATCH)
        calls++;
    ofi->events_left = !ofi_provider_may_sleep(provider, &provider->events->fid);
    ofi_pending_note_calls(&ofi->local.listener.pending, calls + 1);
}

bool ofi_may_have_events(const struct ofi_fabric *ofi)
{
    struct pollfd queue = {.fd = ofi->local.listener.events_fd, .events = POLLIN};
    return ofi->events_left || poll(&queue, 1, 0) != 0;
}

void ofi_collect_events(struct ofi_fabric *ofi)
{
    if (ofi_may_have_events(ofi))
        read_events(ofi);
    uint64_t now_ns = clock_now_ns();
    ofi->events_due_ns = now_ns + EVENT_INTERVAL_NS;
    ofi_pending_tend(&ofi->local.listener.pending, now_ns);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        if (ofi_handshake_expire(&ofi->links[peer], now_ns))
            ofi->touched |= 1U << peer;
}
