#include "fabric/verbs/grant.h"

#include <sched.h>
#include <string.h>

#include "common/base/clock.h"

#define DRAIN_NS SECOND

bool verbs_grant_open(struct verbs_grant *grant, struct verbs_pair pair,
                      const struct verbs_path *path, const struct ibv_mr *granted,
                      struct verbs_end asker, struct ticket *answer)
{
    verbs_grant_close(grant);
    struct verbs_end writer = {.number = asker.number, .first_psn = pair.end.first_psn};
    *grant = (struct verbs_grant){VERBS_GRANT_OPEN, pair, writer};

    /* It never sends, but only a queue pair that is ready to can have its permissions changed. */
    if (verbs_pair_connect(&grant->pair, path, writer, IBV_ACCESS_REMOTE_WRITE) != 0) {
        verbs_grant_close(grant);
        return false;
    }
    struct verbs_ticket given = {
        .header = verbs_header_of(VERBS_WIRE_ANSWER),
        .writer = asker,
        .owner = pair.end,
        .granted = {.address = (uintptr_t)granted->addr, .key = granted->rkey},
    };
    memcpy(answer, &given, sizeof given);
    return true;
}

/* Allows the remote end nothing, from its next request on. */
static int forbid(const struct verbs_pair *pair)
{
    struct ibv_qp_attr change = {.qp_access_flags = 0};
    return ibv_modify_qp(pair->qp, &change, IBV_QP_ACCESS_FLAGS);
}

/*
 * For a log pair: fails it, and waits for the flush of a receive posted just before. The device
 * reports that only after the packet that it was placing. False if no flush came.
 */
static bool drain(const struct verbs_pair *pair)
{
    struct ibv_recv_wr marker = {0};
    struct ibv_recv_wr *refused = NULL;
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_ERR};
    if (ibv_post_recv(pair->qp, &marker, &refused) != 0 ||
        ibv_modify_qp(pair->qp, &change, IBV_QP_STATE) != 0)
        return false;
    for (uint64_t end_ns = clock_now_ns() + DRAIN_NS; clock_now_ns() < end_ns; sched_yield()) {
        struct ibv_wc done;
        if (ibv_poll_cq(pair->qp->recv_cq, 1, &done) == 1 && done.qp_num == pair->qp->qp_num)
            return done.status == IBV_WC_WR_FLUSH_ERR;
    }
    return false;
}

/* It may then be bound again. Soft-RoCE may still be placing a packet, unless it was drained. */
static int reset(const struct verbs_pair *pair)
{
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_RESET};
    return ibv_modify_qp(pair->qp, &change, IBV_QP_STATE);
}

/* The sequence number that the device says it awaits. False if the pair is not connected. */
static bool awaited(const struct verbs_pair *pair, uint32_t *psn)
{
    struct ibv_qp_attr now;
    struct ibv_qp_init_attr shape;
    if (ibv_query_qp(pair->qp, &now, IBV_QP_STATE | IBV_QP_RQ_PSN, &shape) != 0 ||
        now.qp_state != IBV_QPS_RTS)
        return false;
    *psn = now.rq_psn & VERBS_PSN_MASK;
    return true;
}

/*
 * Finds the writer's next packet. A guess will not do: a device acknowledges what it takes for a
 * repeat of an earlier packet. Some devices only ever report the number that they started from.
 */
static bool find_next_packet(struct verbs_grant *grant, const struct verbs_pair *reference,
                             uint32_t reference_psn)
{
    uint32_t psn = 0;
    if (!awaited(&grant->pair, &psn))
        return false;
    if (psn == grant->writer.first_psn)
        return awaited(reference, &psn) && psn != reference_psn;
    grant->writer.first_psn = psn;
    return true;
}

void verbs_grant_revoke(struct verbs_grant *grant, const struct verbs_pair *reference,
                        uint32_t reference_psn)
{
    if (grant->state != VERBS_GRANT_OPEN)
        return;
    bool can_refuse =
        forbid(&grant->pair) == 0 && find_next_packet(grant, reference, reference_psn);
    grant->state = can_refuse ? VERBS_GRANT_SILENT : VERBS_GRANT_OVER;
    if (!drain(&grant->pair) || reset(&grant->pair) != 0)
        verbs_grant_close(grant);
}

void verbs_grant_refuse(struct verbs_grant *grant, const struct verbs_path *path)
{
    if (grant->state != VERBS_GRANT_SILENT)
        return;
    grant->state = VERBS_GRANT_OVER;
    if (verbs_pair_bind(&grant->pair, &path->local) != 0 ||
        verbs_pair_listen(&grant->pair, path, grant->writer, 0) != 0)
        verbs_grant_close(grant);
}

void verbs_grant_close(struct verbs_grant *grant)
{
    verbs_pair_destroy(&grant->pair);
    grant->state = VERBS_GRANT_OVER;
}
