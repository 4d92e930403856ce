/*
 * Preloaded, makes a device on which revoking does nothing: once a queue pair takes remote writes
 * and is ready, every later change to it, and its destruction, only seem to succeed.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define MAX_PAIRS 64

static struct ibv_qp *writable[MAX_PAIRS];
static size_t writable_count;

static void find_real(const char *name, void *function)
{
    void *symbol = dlvsym(RTLD_NEXT, name, "IBVERBS_1.1");
    if (symbol == NULL)
        abort();
    memcpy(function, &symbol, sizeof symbol);
}

static bool is_stuck_open(const struct ibv_qp *qp)
{
    for (size_t i = 0; i < writable_count; i++)
        if (writable[i] == qp)
            return qp->state == IBV_QPS_RTS;
    return false;
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (is_stuck_open(qp))
        return 0;
    if ((attr_mask & IBV_QP_ACCESS_FLAGS) != 0 &&
        (attr->qp_access_flags & IBV_ACCESS_REMOTE_WRITE) != 0 && writable_count < MAX_PAIRS)
        writable[writable_count++] = qp;
    __typeof__(ibv_modify_qp) *real;
    find_real("ibv_modify_qp", &real);
    return real(qp, attr, attr_mask);
}

EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
    __typeof__(ibv_destroy_qp) *real;
    find_real("ibv_destroy_qp", &real);
    return is_stuck_open(qp) ? 0 : real(qp);
}
