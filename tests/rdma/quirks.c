#include "tests/rdma/quirks.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <string.h>

#define WRAP(function)                                                 \
    __typeof__(function) real_##function __asm__("__real_" #function); \
    __typeof__(function) quirky_##function __asm__("__wrap_" #function)

WRAP(ibv_create_qp);
WRAP(ibv_modify_qp);
WRAP(ibv_query_qp);
WRAP(ibv_get_device_list);
WRAP(ibv_query_device);
WRAP(rdma_create_event_channel);
WRAP(rdma_get_cm_event);

#define SHORT_QUEUE 200

const char *quirk = "";

static bool has(const char *name)
{
    return strcmp(quirk, name) == 0;
}

struct ibv_qp *quirky_ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *shape)
{
    if (has("unreliable")) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    if ((has("no-inline") && shape->cap.max_inline_data > 0) ||
        (has("short-queues") && shape->cap.max_send_wr > SHORT_QUEUE)) {
        errno = EINVAL;
        return NULL;
    }
    return real_ibv_create_qp(domain, shape);
}

int quirky_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *change, int mask)
{
    if (has("fixed-flags") && mask == IBV_QP_ACCESS_FLAGS)
        return EINVAL;
    if (has("fixed-psn") && (mask & IBV_QP_RQ_PSN) != 0)
        qp->qp_context = (void *)(uintptr_t)change->rq_psn;
    if (has("endless-retries"))
        change->timeout = 0;
    return real_ibv_modify_qp(qp, change, mask);
}

int quirky_ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *now, int mask,
                        struct ibv_qp_init_attr *shape)
{
    int cause = real_ibv_query_qp(qp, now, mask, shape);
    if (has("fixed-psn"))
        now->rq_psn = (uint32_t)(uintptr_t)qp->qp_context;
    return cause;
}

struct ibv_device **quirky_ibv_get_device_list(int *count)
{
    struct ibv_device **devices = real_ibv_get_device_list(count);
    for (size_t i = 0; devices != NULL && devices[i] != NULL; i++) {
        if (has("iwarp"))
            devices[i]->transport_type = IBV_TRANSPORT_IWARP;
        if (has("datagrams-only"))
            devices[i]->transport_type = IBV_TRANSPORT_UNSPECIFIED;
    }
    return devices;
}

int quirky_ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
    int cause = real_ibv_query_device(context, limits);
    if (has("short-queues"))
        limits->max_qp_wr = SHORT_QUEUE;
    return cause;
}

struct rdma_event_channel *quirky_rdma_create_event_channel(void)
{
    errno = ENOENT;
    return has("no-manager") ? NULL : real_rdma_create_event_channel();
}

int quirky_rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    int status = real_rdma_get_cm_event(channel, event);
    if (status == 0 && has("failing-over") && (*event)->event == RDMA_CM_EVENT_REJECTED)
        (*event)->event = RDMA_CM_EVENT_ADDR_CHANGE;
    return status;
}
