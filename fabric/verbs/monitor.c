#include "fabric/verbs/monitor.h"

#include <stdio.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "fabric/verbs/details.h"
#include "fabric/verbs/exchange.h"

#define TICK_NS (250 * MILLISECOND)
#define POLL_INTERVAL_NS MILLISECOND
#define INSPECTION_NS SECOND

/* Strangers may call as often as they like, and must not keep the protocol from its work. */
#define EVENTS_AT_ONCE 16

void verbs_monitor_describe(struct verbs_fabric *verbs)
{
    struct fabric *fabric = &verbs->fabric;
    if (verbs->local.adapter.context != NULL)
        verbs_describe(fabric->details, sizeof fabric->details, &verbs->local, verbs->links);
}

void verbs_monitor_lose_device(struct verbs_fabric *verbs, const char *why)
{
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        if (verbs->links[peer].state == VERBS_LINK_IDLE)
            continue;
        struct verbs_link *link = verbs_touch(verbs, peer);
        verbs_link_detach(link);
        verbs_link_fail(link, why);
    }
    verbs_local_close(&verbs->local);
    (void)snprintf(verbs->fabric.details, sizeof verbs->fabric.details, "no device: %s", why);
}

static void let_device_go(struct verbs_fabric *verbs)
{
    verbs_manager_release_device(&verbs->local.manager);
    verbs_monitor_lose_device(verbs, "the RDMA device was removed");
}

static void inspect(struct verbs_fabric *verbs)
{
    const struct verbs_adapter *adapter = &verbs->local.adapter;
    if (adapter->context == NULL)
        return;
    if (verbs_adapter_is_leaving(adapter))
        let_device_go(verbs);
    else if (verbs_adapter_has_failed(adapter))
        verbs_monitor_lose_device(verbs, "the RDMA device reported a fatal error");
}

void verbs_monitor_check_device(struct verbs_fabric *verbs)
{
    uint64_t now_ns = clock_now_ns();
    if (now_ns < verbs->next_inspection_ns)
        return;
    verbs->next_inspection_ns = now_ns + INSPECTION_NS;
    inspect(verbs);
}

int verbs_monitor_renew(struct verbs_fabric *verbs, struct error *error)
{
    inspect(verbs);
    bool moved = false;
    if (verbs_local_locate(&verbs->local, &moved, error) != 0)
        return -1;
    if (moved && verbs->local.adapter.context != NULL)
        verbs_monitor_lose_device(verbs, "the RDMA device was reset or replaced");
    if (verbs_local_open(&verbs->local, error) != 0)
        return -1;
    verbs_monitor_describe(verbs);
    return 0;
}

static void hear(struct verbs_fabric *verbs, const struct verbs_cm_event *cm_event)
{
    if (cm_event->kind == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        let_device_go(verbs);
        return;
    }
    if (cm_event->kind == RDMA_CM_EVENT_ADDR_CHANGE) {
        verbs_monitor_lose_device(verbs, "the member's address moved to another RDMA port");
        return;
    }
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        if (verbs_call_owns(&verbs->links[peer].call, cm_event)) {
            verbs_exchange_hear(verbs_touch(verbs, peer), cm_event);
            return;
        }
    }
    if (cm_event->kind == RDMA_CM_EVENT_CONNECT_REQUEST)
        verbs_manager_refuse(cm_event->id);
}

static bool is_searching(const struct verbs_link *link)
{
    return link->state == VERBS_LINK_CALLING || link->state == VERBS_LINK_RESOLVING;
}

void verbs_monitor_poll(struct verbs_fabric *verbs)
{
    struct verbs_cm_event cm_event;
    for (int i = 0; i < EVENTS_AT_ONCE && verbs_manager_next(&verbs->local.manager, &cm_event); i++)
        hear(verbs, &cm_event);
    if (!verbs->ticking)
        return;

    uint64_t ticks = 0;
    (void)!read(verbs->timer_fd, &ticks, sizeof ticks);
    uint64_t now_ns = clock_now_ns();
    verbs->next_poll_ns = now_ns + POLL_INTERVAL_NS;
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        if (is_searching(&verbs->links[peer]))
            verbs_exchange_check(verbs_touch(verbs, peer), now_ns);
    verbs_monitor_set_timer(verbs);
}

void verbs_monitor_poll_if_due(struct verbs_fabric *verbs)
{
    if (clock_now_ns() >= verbs->next_poll_ns)
        verbs_monitor_poll(verbs);
}

void verbs_monitor_set_timer(struct verbs_fabric *verbs)
{
    bool searching = false;
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        searching |= is_searching(&verbs->links[peer]);
    if (searching == verbs->ticking)
        return;
    struct timespec tick = clock_timespec(searching ? TICK_NS : 0);
    (void)timerfd_settime(verbs->timer_fd, 0, &(struct itimerspec){tick, tick}, NULL);
    verbs->ticking = searching;
}
