#include "tests/rdma/quirks.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <string.h>

#define WRAP(function)                                                 \
    __typeof__(function) real_##function __asm__("__real_" #function); \
    __typeof__(function) quirky_##function __asm__("__wrap_" #function)

WRAP(ibv_create_qp);
WRAP(ibv_modify_qp);
WRAP(ibv_query_qp);
WRAP(ibv_get_device_list);

const char *quirk = "";

static bool has(const char *name)
{
    return strcmp(quirk, name) == 0;
}

struct ibv_qp *quirky_ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *shape)
{
    if (has("no-inline") && shape->cap.max_inline_data > 0) {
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
    for (size_t i = 0; has("iwarp") && devices != NULL && devices[i] != NULL; i++)
        devices[i]->transport_type = IBV_TRANSPORT_IWARP;
    return devices;
}
