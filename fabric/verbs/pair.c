#include "fabric/verbs/pair.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOP_LIMIT 64

/*
 * A request is repeated after 4.096 us * 2^16, about a quarter of a second, and fails after some
 * two seconds. Heartbeats notice a dead peer; this only has to outlast a busy one.
 */
#define ACK_TIMEOUT 16
#define RNR_TIMER 12

void verbs_path_settle(struct verbs_path *path, const struct verbs_port *remote,
                       const struct verbs_path_record *found)
{
    const struct verbs_route *local = &path->local;
    struct verbs_path_record direct = {
        .address = {.port_num = local->port, .dlid = remote->lid, .is_global = local->by_gid},
        .mtu = local->mtu,
    };
    direct.address.grh.sgid_index = local->gid_index;
    direct.address.grh.hop_limit = HOP_LIMIT;
    memcpy(direct.address.grh.dgid.raw, remote->gid, sizeof remote->gid);
    path->record = found != NULL ? *found : direct;
    path->record.mtu = (enum ibv_mtu)min_u64(path->record.mtu, min_u64(local->mtu, remote->mtu));
}

int verbs_pair_create(struct verbs_pair *pair, const struct verbs_adapter *adapter,
                      enum verbs_pair_use use, struct error *error)
{

    const struct verbs_sizes *sizes = &adapter->sizes;
    bool log = use == VERBS_PAIR_LOG;
    struct ibv_qp_init_attr shape = {
        .send_cq = adapter->completions,
        .recv_cq = log ? adapter->flushes : adapter->completions,
        .qp_type = IBV_QPT_RC,
        .cap.max_send_wr = log ? sizes->send_depth : verbs_control_sends(sizes),
        .cap.max_recv_wr = log ? 1 : sizes->receive_depth,
        .cap.max_send_sge = 1,
        .cap.max_recv_sge = 1,
        .cap.max_inline_data = log ? sizes->inline_bytes : 0,
    };
    struct ibv_qp *qp = ibv_create_qp(adapter->domain, &shape);
    if (qp == NULL)
        return verbs_adapter_error(adapter, "make a reliable connected queue pair", error);
    *pair = (struct verbs_pair){
        qp, {.number = qp->qp_num, .first_psn = randombytes_random() & VERBS_PSN_MASK}};
    return 0;
}

static bool takes_inline(struct verbs_adapter *adapter, uint32_t bytes, struct error *error)
{
    struct verbs_pair trial = {0};
    adapter->sizes.inline_bytes = bytes;
    if (verbs_pair_create(&trial, adapter, VERBS_PAIR_LOG, error) != 0)
        return false;
    verbs_pair_destroy(&trial);
    return true;
}

/* No query gives the inline size: a device only refuses a queue pair that asks for too much. */
int verbs_pair_find_inline_size(struct verbs_adapter *adapter, int wanted, struct error *error)
{
    uint32_t bytes = adapter->sizes.inline_bytes;
    for (; !takes_inline(adapter, bytes, error); bytes /= 2)
        if (bytes == 0)
            return -1;
    if (wanted >= 0 && bytes != (uint32_t)wanted)
        return error_set(error, "%s cannot do inline_size = %d, though it can do %u",
                         ibv_get_device_name(adapter->context->device), wanted, bytes);
    return 0;
}

int verbs_pair_bind(const struct verbs_pair *pair, const struct verbs_route *route)
{
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_INIT, .port_num = route->port};
    return ibv_modify_qp(pair->qp, &change,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

int verbs_pair_listen(const struct verbs_pair *pair, const struct verbs_path *path,
                      struct verbs_end remote, unsigned access)
{
    struct ibv_qp_attr change = {
        .qp_state = IBV_QPS_RTR,
        .qp_access_flags = access,
        .path_mtu = path->record.mtu,
        .dest_qp_num = remote.number,
        .rq_psn = remote.first_psn & VERBS_PSN_MASK,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = RNR_TIMER,
        .ah_attr = path->record.address,
        .pkey_index = path->record.partition,
    };
    return ibv_modify_qp(pair->qp, &change,
                         IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU |
                             IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                             IBV_QP_MIN_RNR_TIMER | IBV_QP_PKEY_INDEX);
}

int verbs_pair_connect(const struct verbs_pair *pair, const struct verbs_path *path,
                       struct verbs_end remote, unsigned access)
{
    int cause = verbs_pair_listen(pair, path, remote, access);
    if (cause != 0)
        return cause;
    struct ibv_qp_attr change = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = pair->end.first_psn,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = VERBS_RETRIES,
        .rnr_retry = VERBS_RNR_RETRIES,
        .max_rd_atomic = 1,
    };
    return ibv_modify_qp(pair->qp, &change,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                             IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void verbs_pair_destroy(struct verbs_pair *pair)
{
    struct ibv_qp *qp = verbs_pair_take(pair).qp;
    int cause = qp != NULL ? ibv_destroy_qp(qp) : 0;

    /* EIO: the device was removed, and the kernel destroyed its queue pairs then. */
    if (cause != 0 && cause != EIO) {
        errno = cause;
        perror("stopping, as the RDMA device will not give up a queue pair");
        abort();
    }
}
