/* One open device, with what all links share: queue depths, registered memory and completions. */
#ifndef BATON_FABRIC_VERBS_ADAPTER_H
#define BATON_FABRIC_VERBS_ADAPTER_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "common/base/bounds.h"
#include "common/base/error.h"
#include "common/config/config.h"
#include "common/wire/remote.h"
#include "fabric/beacon.h"

/* A credit is an empty message that stands for this fraction of a window of messages taken. */
#define VERBS_MAX_CREDITS 4
#define VERBS_MIN_RECEIVE_DEPTH (2 * VERBS_MAX_CREDITS)

/* Part of a writer's queue is kept for writes with a token, as the contract promises. */
#define VERBS_RESERVED_WRITES (MAX_WRITES_IN_FLIGHT * MAX_WRITE_PIECES)
#define VERBS_MIN_SEND_DEPTH (VERBS_RESERVED_WRITES + 2 * MAX_WRITE_PIECES)

/* A link is proved by reading this much: four packets at the largest MTU. */
#define VERBS_PROOF_BYTES 16384

struct verbs_sizes {
    uint32_t inline_bytes;
    uint32_t send_depth;    /* of a grant's queue pair */
    uint32_t receive_depth; /* of a control queue pair */
};

/* Messages, credits and one read. */
static inline uint32_t verbs_control_sends(const struct verbs_sizes *sizes)
{
    return sizes->receive_depth + 1;
}

/* What a device may lock besides the regions, for a caller with none open. */
uint64_t verbs_locked_bytes(const struct config_verbs *overrides, size_t peers);

struct verbs_memory {
    struct beacon *beacon;
    void *granted;
    size_t granted_bytes;
    void *feed;
    size_t feed_bytes;
    void *proof; /* VERBS_PROOF_BYTES that mean nothing */
};

struct verbs_adapter {
    struct verbs_memory memory;
    struct ibv_context *context; /* NULL while closed */
    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *completions;
    struct ibv_cq *flushes; /* only for a revoke, which waits on it */
    struct ibv_mr *beacon;  /* peers may read it */
    struct ibv_mr *proof;   /* and this */
    struct ibv_mr *granted; /* a peer may write it, through a queue pair that allows that */
    struct ibv_mr *feed;    /* NULL if there is no feed area */
    struct verbs_sizes sizes;
    bool listed; /* in sysfs, which a container may hide */
    bool armed;  /* the channel will get, or has, one event */
};

/* A request's id tells where its completion belongs, as a failed one has no valid opcode. */
enum verbs_work {
    VERBS_WORK_WRITE,
    VERBS_WORK_READ,
    VERBS_WORK_SEND,
    VERBS_WORK_CREDIT,
    VERBS_WORK_RECEIVE,
};

static inline uint64_t verbs_work_id(enum verbs_work kind, int peer, uint32_t number)
{
    return (uint64_t)number << 32 | (uint64_t)peer << 8 | (uint64_t)kind;
}

static inline enum verbs_work verbs_work_kind(uint64_t id)
{
    return (enum verbs_work)(id & 0xff);
}

static inline int verbs_work_peer(uint64_t id)
{
    return (int)(id >> 8 & 0xff);
}

static inline uint32_t verbs_work_number(uint64_t id)
{
    return (uint32_t)(id >> 32);
}

/* The channel's descriptor joins `epoll_fd` until the adapter is closed. */
int verbs_adapter_open(struct verbs_adapter *adapter, const char *device,
                       const struct verbs_memory *memory, const struct config_verbs *overrides,
                       int epoll_fd, struct error *error);

/* Only after every queue pair is destroyed. Fine if it is closed already. */
void verbs_adapter_close(struct verbs_adapter *adapter, int epoll_fd);

/* As error_system(), for a call that locks memory: the memlock limit shows as "out of memory". */
int verbs_adapter_error(const struct verbs_adapter *adapter, const char *action,
                        struct error *error);

#endif
