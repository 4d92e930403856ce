/* The few messages of etcd's KV service that the drivers need. A key is a number, big-endian. */
#ifndef BATON_TESTS_BENCH_DRIVERS_ETCD_CALLS_H
#define BATON_TESTS_BENCH_DRIVERS_ETCD_CALLS_H

#include "tests/bench/drivers/grpc.h"

#define ETCD_PUT "/etcdserverpb.KV/Put"
#define ETCD_TXN "/etcdserverpb.KV/Txn"

/* The whole of a Put's request, or one more operation in a Txn's. */
void etcd_add_put(struct grpc_call *call, uint64_t key, const void *value, size_t size);
void etcd_add_to_txn(struct grpc_call *call, uint64_t key, const void *value, size_t size);

/* The Raft term in which a successful call was answered. */
uint64_t etcd_term(const struct grpc_call *call);

/* Reads the keys from `first` up to but not including `end`, and shows their values in order. */
void etcd_range(struct grpc *grpc, uint64_t first, uint64_t end,
                void (*visit)(void *context, const void *value, size_t size), void *context);

#endif
