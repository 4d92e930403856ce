#include "fabric/verbs/adapter.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "fabric/verbs/route.h"

static const char *name_of(const struct verbs_adapter *adapter)
{
    return ibv_get_device_name(adapter->context->device);
}

int verbs_adapter_error(const struct verbs_adapter *adapter, const char *action,
                        struct error *error)
{
    struct rlimit limit;
    bool locking = errno == ENOMEM || errno == EPERM;
    error_system(error, "%s cannot %s", name_of(adapter), action);
    if (!locking || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return -1;

    uint64_t needed = adapter->memory.granted_bytes + adapter->memory.feed_bytes +
                      BEACON_FILE_BYTES + verbs_locked_bytes_shared(&adapter->sizes);
    return error_set(error,
                     "%s. RDMA needs %" PRIu64 " bytes of locked memory, and %" PRIu64
                     " more for each peer, but the memlock limit is %" PRIu64
                     " bytes. Raise it with `ulimit -l unlimited`, a memlock line in "
                     "/etc/security/limits.conf, or LimitMEMLOCK=infinity in a systemd unit",
                     error->text, needed, verbs_locked_bytes_per_peer(&adapter->sizes),
                     (uint64_t)limit.rlim_cur);
}

static int make_queues(struct verbs_adapter *adapter, int epoll_fd, struct error *error)
{
    adapter->domain = ibv_alloc_pd(adapter->context);
    if (adapter->domain == NULL)
        return verbs_adapter_error(adapter, "make a protection domain", error);
    adapter->channel = ibv_create_comp_channel(adapter->context);
    if (adapter->channel == NULL)
        return verbs_adapter_error(adapter, "make a completion channel", error);
    adapter->completions = ibv_create_cq(adapter->context, (int)verbs_completions(&adapter->sizes),
                                         NULL, adapter->channel, 0);
    adapter->flushes = ibv_create_cq(adapter->context, MAX_MEMBERS, NULL, NULL, 0);
    if (adapter->completions == NULL || adapter->flushes == NULL)
        return verbs_adapter_error(adapter, "make a completion queue", error);

    struct epoll_event readable = {.events = EPOLLIN};
    if (fcntl(adapter->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(adapter->context->async_fd, F_SETFL, O_NONBLOCK) != 0 ||
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, adapter->channel->fd, &readable) != 0)
        return error_system(error, "cannot watch the events of %s", name_of(adapter));
    return 0;
}

/* Never with relaxed ordering, under which a write could be acknowledged and land much later. */
static int register_memory(struct verbs_adapter *adapter, struct error *error)
{
    const struct verbs_memory *memory = &adapter->memory;
    adapter->beacon =
        ibv_reg_mr(adapter->domain, memory->beacon, BEACON_FILE_BYTES, IBV_ACCESS_REMOTE_READ);
    if (adapter->beacon != NULL)
        adapter->proof =
            ibv_reg_mr(adapter->domain, memory->proof, VERBS_PROOF_BYTES, IBV_ACCESS_REMOTE_READ);
    if (adapter->proof == NULL)
        return verbs_adapter_error(adapter, "register the heartbeat region", error);

    adapter->granted = ibv_reg_mr(adapter->domain, memory->granted, memory->granted_bytes,
                                  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    if (adapter->granted == NULL)
        return verbs_adapter_error(adapter, "register the ring", error);
    if (memory->feed_bytes == 0)
        return 0;

    /* Only read, but pinned as writable, or an untouched page could be pinned as the zero page. */
    adapter->feed =
        ibv_reg_mr(adapter->domain, memory->feed, memory->feed_bytes, IBV_ACCESS_LOCAL_WRITE);
    if (adapter->feed == NULL)
        return verbs_adapter_error(adapter, "register the feed area", error);
    return 0;
}

int verbs_adapter_open(struct verbs_adapter *adapter, const char *device,
                       const struct verbs_memory *memory, const struct config_verbs *overrides,
                       int epoll_fd, struct error *error)
{
    *adapter = (struct verbs_adapter){.memory = *memory};
    adapter->context = verbs_device_open(device);
    if (adapter->context == NULL)
        return error_system(error, "cannot open %s", device);
    adapter->listed = verbs_device_is_listed(adapter->context);
    if (verbs_sizes_choose(&adapter->sizes, adapter->context, overrides, error) != 0 ||
        make_queues(adapter, epoll_fd, error) != 0 || register_memory(adapter, error) != 0) {
        verbs_adapter_close(adapter, epoll_fd);
        return -1;
    }
    return 0;
}

void verbs_adapter_close(struct verbs_adapter *adapter, int epoll_fd)
{
    if (adapter->feed != NULL)
        ibv_dereg_mr(adapter->feed);
    if (adapter->granted != NULL)
        ibv_dereg_mr(adapter->granted);
    if (adapter->proof != NULL)
        ibv_dereg_mr(adapter->proof);
    if (adapter->beacon != NULL)
        ibv_dereg_mr(adapter->beacon);
    if (adapter->flushes != NULL)
        ibv_destroy_cq(adapter->flushes);
    if (adapter->completions != NULL)
        ibv_destroy_cq(adapter->completions);
    if (adapter->channel != NULL) {
        (void)epoll_ctl(epoll_fd, EPOLL_CTL_DEL, adapter->channel->fd, NULL);
        ibv_destroy_comp_channel(adapter->channel);
    }
    if (adapter->domain != NULL)
        ibv_dealloc_pd(adapter->domain);
    if (adapter->context != NULL)
        ibv_close_device(adapter->context);
    *adapter = (struct verbs_adapter){0};
}

/* Soft-RoCE sends no event. It goes on working, and its removal waits until we close it. */
bool verbs_adapter_is_leaving(const struct verbs_adapter *adapter)
{
    return adapter->listed && !verbs_device_is_listed(adapter->context);
}

bool verbs_adapter_has_failed(const struct verbs_adapter *adapter)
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

bool verbs_adapter_is(const struct verbs_adapter *adapter, const char *device)
{
    struct ibv_device_attr attributes;
    return adapter->context != NULL && strcmp(name_of(adapter), device) == 0 &&
           ibv_query_device(adapter->context, &attributes) == 0;
}

bool verbs_adapter_arm(struct verbs_adapter *adapter)
{
    /* An event for completions that were polled long ago would end the sleep at once. */
    if (adapter->armed && !verbs_adapter_clear(adapter))
        return false;
    if (!adapter->armed)
        adapter->armed = ibv_req_notify_cq(adapter->completions, 0) == 0;
    return adapter->armed;
}

bool verbs_adapter_clear(struct verbs_adapter *adapter)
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
