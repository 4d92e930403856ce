#include "ports/etcd/status.h"

struct status status_of_code(enum kv_code code)
{
    switch (code) {
    case KV_OK:
        return SUCCESS;
    case KV_EMPTY_KEY:
        return FAILURE_EMPTY_KEY;
    case KV_TOO_LARGE:
        return FAILURE_TOO_LARGE;
    case KV_TOO_MANY_OPS:
        return FAILURE_TOO_MANY_OPS;
    case KV_DUPLICATE_KEY:
        return ETCD_FAILURE(INVALID_ARGUMENT, "duplicate key given in txn request");
    case KV_FULL:
        return ETCD_FAILURE(RESOURCE_EXHAUSTED, "mvcc: database space exceeded");
    case KV_NO_LEASE:
        return ETCD_FAILURE(NOT_FOUND, "requested lease not found");
    case KV_LEASE_EXISTS:
        return ETCD_FAILURE(FAILED_PRECONDITION, "lease already exists");
    case KV_BAD_TTL:
        return FAILURE_TTL_TOO_LARGE;
    case KV_NO_KEY:
        return FAILURE_NO_KEY;
    case KV_COMPACTED:
        return ETCD_FAILURE(OUT_OF_RANGE, "mvcc: required revision has been compacted");
    case KV_FUTURE_REVISION:
        return ETCD_FAILURE(OUT_OF_RANGE, "mvcc: required revision is a future revision");
    case KV_MALFORMED:
        break;
    }
    return FAILURE(INVALID_ARGUMENT, "baton: the request is malformed");
}
