/* What a client of etcd's API may cost. docs/reference/limits.md states each of these. */
#ifndef BATON_PORTS_ETCD_QUOTAS_H
#define BATON_PORTS_ETCD_QUOTAS_H

#include "common/wire/kv.h"

/* A message that is larger than the first costs an error. One beyond the second is not read. */
#define ETCD_MAX_REQUEST_BYTES KV_MAX_DATA_BYTES
#define ETCD_MAX_MESSAGE_BYTES (2 * MIB)
#define ETCD_STRANGER_MESSAGE_BYTES KIB

/* Of one request. A transaction takes two levels, and the largest has fewer fields than this. */
#define ETCD_MAX_DEPTH (2 * KV_MAX_DEPTH + 2)
#define ETCD_MAX_FIELDS (16 * KV_MAX_OPS)

#define ETCD_MAX_RESPONSE_BYTES (256 * MIB)
#define ETCD_MAX_REVISION_BYTES (128 * MIB) /* of the events that one watcher gets */
#define ETCD_FRAGMENT_BYTES (3 * MIB / 2)

/* A response with past events ends with the page that reaches either. */
#define ETCD_HISTORY_EVENTS 1000
#define ETCD_HISTORY_BYTES (16 * MIB)

/* Changes on their way to the leader, and as many questions. A user holds fewer than are free. */
#define ETCD_MAX_IN_FLIGHT 65536

#define ETCD_MAX_CONNECTION_CALLS 8192
#define ETCD_MAX_STRANGER_CALLS 16
#define ETCD_USER_WATCHER_BYTES (64 * MIB)
#define ETCD_MAX_STREAM_RENEWALS 128 /* in flight. More wait */

/* A connection may cancel so many calls at once, and so many in each second after that. */
#define ETCD_RESET_BURST (2 * ETCD_MAX_CONNECTION_CALLS)
#define ETCD_RESETS_PER_SECOND 2048

/* A stream with this much unsent gets nothing more until its client reads. */
#define ETCD_STREAM_OUTPUT_BYTES (2 * MIB)

/*
 * All calls together. While a user holds half as much as is free, its watchers wait, and a call of
 * its that has bytes in transit is cut off if it takes longer than ETCD_STALL_MS for
 * ETCD_PACE_BYTES. While it holds as much as is free, its calls are refused.
 */
#define ETCD_MEMORY_BYTES (768 * MIB)
#define ETCD_STALL_MS 2000
#define ETCD_PACE_BYTES (256 * KIB)

#endif
