/* How a call ends. Clients match the texts that begin with "etcdserver:" letter for letter. */
#ifndef BATON_PORTS_ETCD_STATUS_H
#define BATON_PORTS_ETCD_STATUS_H

#include "common/wire/kv.h"

/* gRPC's numbers. */
enum status_code {
    STATUS_OK = 0,
    STATUS_UNKNOWN = 2,
    STATUS_INVALID_ARGUMENT = 3,
    STATUS_NOT_FOUND = 5,
    STATUS_PERMISSION_DENIED = 7,
    STATUS_RESOURCE_EXHAUSTED = 8,
    STATUS_FAILED_PRECONDITION = 9,
    STATUS_OUT_OF_RANGE = 11,
    STATUS_UNIMPLEMENTED = 12,
    STATUS_INTERNAL = 13,
    STATUS_UNAVAILABLE = 14,
    STATUS_DATA_LOSS = 15,
    STATUS_UNAUTHENTICATED = 16,
};

/* The text is printable ASCII without a '%', so that gRPC can carry it as it is. */
struct status {
    enum status_code code;
    const char *text; /* lasts as long as the call */
};

#define SUCCESS ((struct status){STATUS_OK, ""})
#define FAILURE(code, text) ((struct status){STATUS_##code, text})
#define ETCD_FAILURE(code, text) FAILURE(code, "etcdserver: " text)

#define FAILURE_EMPTY_KEY ETCD_FAILURE(INVALID_ARGUMENT, "key is not provided")
#define FAILURE_NO_KEY ETCD_FAILURE(INVALID_ARGUMENT, "key not found")
#define FAILURE_TOO_MANY_OPS ETCD_FAILURE(INVALID_ARGUMENT, "too many operations in txn request")
#define FAILURE_TOO_LARGE ETCD_FAILURE(INVALID_ARGUMENT, "request is too large")
#define FAILURE_TTL_TOO_LARGE ETCD_FAILURE(OUT_OF_RANGE, "too large lease TTL")
#define FAILURE_BAD_TRANSFEREE ETCD_FAILURE(FAILED_PRECONDITION, "bad leader transferee")
#define FAILURE_BUSY ETCD_FAILURE(RESOURCE_EXHAUSTED, "too many requests")
#define FAILURE_DENIED ETCD_FAILURE(PERMISSION_DENIED, "permission denied")
#define FAILURE_BAD_TOKEN ETCD_FAILURE(UNAUTHENTICATED, "invalid auth token")
#define FAILURE_NO_LEADER ETCD_FAILURE(UNAVAILABLE, "no leader")
#define FAILURE_STOPPED ETCD_FAILURE(UNAVAILABLE, "server stopped")
#define FAILURE_TIMEOUT ETCD_FAILURE(UNAVAILABLE, "request timed out")
#define FAILURE_LEADER_LOST \
    ETCD_FAILURE(UNAVAILABLE, "request timed out, possibly due to previous leader failure")
#define FAILURE_FORKED ETCD_FAILURE(DATA_LOSS, "corrupt cluster")

#define FAILURE_GARBLED FAILURE(INTERNAL, "baton: the member's answer makes no sense")
#define FAILURE_BROWSER FAILURE(PERMISSION_DENIED, "baton: web pages may not use this port")
#define FAILURE_HUGE_RESPONSE \
    FAILURE(RESOURCE_EXHAUSTED, "baton: the response would pass 256 MiB: ask for fewer keys")

struct status status_of_code(enum kv_code code);

#endif
