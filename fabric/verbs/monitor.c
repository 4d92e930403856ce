#include "fabric/verbs/monitor.h"

#include <stdio.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define TICK_NS (250 * MILLISECOND)
#define POLL_INTERVAL_NS MILLISECOND
#define INSPECTION_NS SECOND

/* Strangers may call as often as they like, and must not keep the protocol from its work. */
#define EVENTS_AT_ONCE 16

static const char *method_name(bool by_manager)
{
    return by_manager ? "rdma_cm" : "tcp";
}

void verbs_monitor_describe(struct verbs_fabric *verbs)
{
    const struct verbs_local *local = &verbs->local;
    if (local->adapter.context == NULL)
        return;
    char *text = verbs->fabric.details;
    size_t capacity = sizeof verbs->fabric.details;
    const struct verbs_route *route = &local->route;
    const struct verbs_sizes *sizes = &local->adapter.sizes;
    bool by_manager = local->manager.channel != NULL;
    text[0] = '\0';
    text_append(text, capacity,
                "%s port %u, GID %u (%s), MTU %u, inline %u, send depth %u, receive depth %u, "
                "connect %s",
                route->device, route->port, route->gid_index, verbs_route_kind(route->type),
                verbs_mtu_bytes(route->mtu), sizes->inline_bytes, sizes->send_depth,
                sizes->receive_depth, method_name(by_manager));
    if (!by_manager && local->options.verbs.connect == CONNECT_AUTO)
        text_append(text, capacity, " (%s)", local->no_manager.text);

    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        const struct verbs_link *link = &verbs->links[peer];
        enum ibv_mtu mtu = link->path.record.mtu;
        if (link->state == VERBS_LINK_UP && (link->by_manager != by_manager || mtu != route->mtu))
            text_append(text, capacity, "; member %d: %s, MTU %u", peer,
                        method_name(link->by_manager), verbs_mtu_bytes(mtu));
    }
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
    verbs_manager_close(&verbs->local.manager, verbs->local.epoll_fd);
    verbs_adapter_close(&verbs->local.adapter, verbs->local.epoll_fd);
    (void)snprintf(verbs->fabric.details, sizeof verbs->fabric.details, "no device: %s", why);
}

static void let_device_go(struct verbs_fabric *verbs)
{
    verbs_manager_release_device(&verbs->local.manager);
    verbs_monitor_lose_device(verbs, "the RDMA device was removed");
}

/* Whether the device has reported a fault that ends all its work. */
static bool has_failed(const struct verbs_adapter *adapter)
{
    /* Other events need no action here: what they break shows in completions. */
    bool failed = false;
    struct ibv_async_event event;
    while (ibv_get_async_event(adapter->context, &event) == 0) {
        if (event.event_type == IBV_EVENT_DEVICE_FATAL || event.event_type == IBV_EVENT_CQ_ERR)
            failed = true;
        ibv_ack_async_event(&event);
    }
    return failed;
}

static void inspect(struct verbs_fabric *verbs)
{
    const struct verbs_adapter *adapter = &verbs->local.adapter;
    if (adapter->context == NULL)
        return;
    /* Soft-RoCE sends no event. It goes on working, and its removal waits until we close it. */
    if (adapter->listed && !verbs_device_is_listed(adapter->context))
        let_device_go(verbs);
    else if (has_failed(adapter))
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

/* Whether this is that device, and still works. */
static bool is_device(struct ibv_context *context, const char *device)
{
    struct ibv_device_attr attributes;
    return strcmp(ibv_get_device_name(context->device), device) == 0 &&
           ibv_query_device(context, &attributes) == 0;
}

static int open_adapter(struct verbs_local *local, struct error *error)
{
    const struct config_verbs *settings = &local->options.verbs;
    if (verbs_adapter_open(&local->adapter, local->route.device, &local->memory, settings,
                           local->epoll_fd, error) != 0)
        return -1;
    if (verbs_pair_find_inline_size(&local->adapter, settings->inline_bytes, error) == 0)
        return 0;
    verbs_adapter_close(&local->adapter, local->epoll_fd);
    return -1;
}

static int open_manager(struct verbs_local *local, struct error *error)
{
    const struct fabric_options *options = &local->options;
    if (options->verbs.connect == CONNECT_TCP)
        return error_set(error, "it has `connect = tcp`");
    if (options->verbs.gid_index >= 0)
        return error_set(error, "gid_index is set, and rdma_cm chooses the GID itself");
    if (local->manager.channel != NULL)
        return 0;
    return verbs_manager_open(&local->manager, &options->address, &local->route, local->epoll_fd,
                              error);
}

int verbs_monitor_renew(struct verbs_fabric *verbs, struct error *error)
{
    inspect(verbs);
    struct verbs_local *local = &verbs->local;
    const struct config_verbs *settings = &local->options.verbs;
    struct ibv_context *open = local->adapter.context;
    uint8_t port = local->route.port;
    if (verbs_route_find(&local->route, &local->options.address, settings, open, error) != 0)
        return -1;
    if (open != NULL && (!is_device(open, local->route.device) || local->route.port != port))
        verbs_monitor_lose_device(verbs, "the RDMA device was reset or replaced");
    if (local->adapter.context == NULL && open_adapter(local, error) != 0)
        return -1;

    /* The manager is optional unless it was asked for. */
    local->no_manager.text[0] = '\0';
    if (open_manager(local, &local->no_manager) != 0 && settings->connect == CONNECT_RDMA_CM)
        return error_set(error, "`connect = rdma_cm` under [verbs] cannot be used: %s",
                         local->no_manager.text);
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
            verbs_link_hear(verbs_touch(verbs, peer), cm_event);
            return;
        }
    }
    if (cm_event->kind == RDMA_CM_EVENT_CONNECT_REQUEST) {
        (void)rdma_reject(cm_event->id, NULL, 0);
        rdma_destroy_id(cm_event->id);
    }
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
            verbs_link_check(verbs_touch(verbs, peer), now_ns);
    verbs_monitor_set_timer(verbs);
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
