/* One open device, with what all links share: registered memory and the completion queue. */
#ifndef BATON_FABRIC_VERBS_ADAPTER_H
#define BATON_FABRIC_VERBS_ADAPTER_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "common/base/error.h"
#include "fabric/beacon.h"
#include "fabric/verbs/sizes.h"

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
    struct ibv_cq *flushes; /* only for verbs_pair_drain(), which waits on it */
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

/* Whether the device is being removed, and whether it has reported a fault that ends all its work.
 */
bool verbs_adapter_is_leaving(const struct verbs_adapter *adapter);
bool verbs_adapter_has_failed(const struct verbs_adapter *adapter);

/* Whether this is that device, open and still working. */
bool verbs_adapter_is(const struct verbs_adapter *adapter, const char *device);

/* As error_system(), for a call that locks memory: the memlock limit shows as "out of memory". */
int verbs_adapter_error(const struct verbs_adapter *adapter, const char *action,
                        struct error *error);

/* Asks for an event on the channel at the next completion. False if the device is gone. */
bool verbs_adapter_arm(struct verbs_adapter *adapter);

/* Takes that event, if it has come. False if the device is gone. */
bool verbs_adapter_clear(struct verbs_adapter *adapter);

#endif
