/* The few messages of etcd's KV service that the drivers need. */
#ifndef BATON_TESTS_BENCH_DRIVERS_ETCD_CALLS_H
#define BATON_TESTS_BENCH_DRIVERS_ETCD_CALLS_H

#include "tests/bench/drivers/grpc.h"

#define ETCD_PUT "/etcdserverpb.KV/Put"
#define ETCD_TXN "/etcdserverpb.KV/Txn"

/* Bytes still to be parsed, or one field: a number's value is in `length`. */
struct span {
    const uint8_t *data;
    uint64_t length;
};

/* A number as a key: big-endian, in `room`. */
struct span etcd_key(uint64_t *room, uint64_t number);

/* The whole of a Put's request, or one more operation in a Txn's. */
void etcd_add_put(struct grpc_call *call, struct span key, struct span value);
void etcd_add_to_txn(struct grpc_call *call, struct span key, struct span value);

/* The Raft term in which a successful call was answered. */
uint64_t etcd_term(const struct grpc_call *call);

/* Reads the keys from `first` up to but not including `end`, and shows them in order. */
void etcd_range(struct grpc *grpc, struct span first, struct span end,
                void (*visit)(void *context, struct span key, struct span value), void *context);

#endif
