#include "fabric/verbs/upkeep.h"

#include <stdio.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "fabric/verbs/details.h"
#include "fabric/verbs/exchange.h"

#define TICK_NS (250 * MILLISECOND)
#define GLANCE_NS MILLISECOND
#define INSPECTION_NS SECOND

/* Strangers may call as often as they like, and must not keep the protocol from its work. */
#define NEWS_AT_ONCE 16

void verbs_upkeep_describe(struct verbs_fabric *verbs)
{
    struct fabric *fabric = &verbs->fabric;
    if (verbs->home.adapter.context != NULL)
        verbs_describe(fabric->details, sizeof fabric->details, &verbs->home, verbs->links);
}

void verbs_upkeep_lose_device(struct verbs_fabric *verbs, const char *why)
{
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        if (verbs->links[peer].state == VERBS_LINK_IDLE)
            continue;
        struct verbs_link *link = verbs_touch(verbs, peer);
        verbs_link_detach(link);
        verbs_link_fail(link, why);
    }
    verbs_home_close(&verbs->home);
    (void)snprintf(verbs->fabric.details, sizeof verbs->fabric.details, "no device: %s", why);
}

static void let_device_go(struct verbs_fabric *verbs)
{
    verbs_manager_release_device(&verbs->home.manager);
    verbs_upkeep_lose_device(verbs, "the RDMA device was removed");
}

static void inspect(struct verbs_fabric *verbs)
{
    const struct verbs_adapter *adapter = &verbs->home.adapter;
    if (adapter->context == NULL)
        return;
    if (verbs_adapter_is_leaving(adapter))
        let_device_go(verbs);
    else if (verbs_adapter_has_failed(adapter))
        verbs_upkeep_lose_device(verbs, "the RDMA device reported a fatal error");
}

void verbs_upkeep_watch(struct verbs_fabric *verbs)
{
    uint64_t now_ns = clock_now_ns();
    if (now_ns < verbs->next_inspection_ns)
        return;
    verbs->next_inspection_ns = now_ns + INSPECTION_NS;
    inspect(verbs);
}

int verbs_upkeep_renew(struct verbs_fabric *verbs, struct error *error)
{
    inspect(verbs);
    bool moved = false;
    if (verbs_home_locate(&verbs->home, &moved, error) != 0)
        return -1;
    if (moved && verbs->home.adapter.context != NULL)
        verbs_upkeep_lose_device(verbs, "the RDMA device was reset or replaced");
    if (verbs_home_open(&verbs->home, error) != 0)
        return -1;
    verbs_upkeep_describe(verbs);
    return 0;
}

static void hear(struct verbs_fabric *verbs, const struct verbs_news *news)
{
    if (news->kind == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        let_device_go(verbs);
        return;
    }
    if (news->kind == RDMA_CM_EVENT_ADDR_CHANGE) {
        verbs_upkeep_lose_device(verbs, "the member's address moved to another RDMA port");
        return;
    }
    for (int peer = 0; peer < MAX_MEMBERS; peer++) {
        if (verbs_call_owns(&verbs->links[peer].call, news)) {
            verbs_exchange_hear(verbs_touch(verbs, peer), news);
            return;
        }
    }
    if (news->kind == RDMA_CM_EVENT_CONNECT_REQUEST)
        verbs_manager_refuse(news->id);
}

static bool is_searching(const struct verbs_link *link)
{
    return link->state == VERBS_LINK_CALLING || link->state == VERBS_LINK_SCOUTING;
}

void verbs_upkeep_look(struct verbs_fabric *verbs)
{
    struct verbs_news news;
    for (int i = 0; i < NEWS_AT_ONCE && verbs_manager_next(&verbs->home.manager, &news); i++)
        hear(verbs, &news);
    if (!verbs->ticking)
        return;

    uint64_t ticks = 0;
    (void)!read(verbs->timer_fd, &ticks, sizeof ticks);
    uint64_t now_ns = clock_now_ns();
    verbs->next_look_ns = now_ns + GLANCE_NS;
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        if (is_searching(&verbs->links[peer]))
            verbs_exchange_check(verbs_touch(verbs, peer), now_ns);
    verbs_upkeep_pace(verbs);
}

void verbs_upkeep_glance(struct verbs_fabric *verbs)
{
    if (clock_now_ns() >= verbs->next_look_ns)
        verbs_upkeep_look(verbs);
}

void verbs_upkeep_pace(struct verbs_fabric *verbs)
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
