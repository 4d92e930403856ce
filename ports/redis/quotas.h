/* What a client of the Redis port may cost. docs/reference/limits.md states each of these. */
#ifndef BATON_PORTS_REDIS_QUOTAS_H
#define BATON_PORTS_REDIS_QUOTAS_H

#include "common/base/bounds.h"

#define REDIS_MAX_ARGUMENTS 16384
#define REDIS_MAX_INLINE_BYTES (64 * KIB)

/* Well above the largest entry, so that one a little too large costs only an error. */
#define REDIS_MAX_REQUEST_BYTES (2 * MIB)

/* A transaction's commands, but for its appends. */
#define REDIS_MAX_SCRIPT_BYTES MIB

/* For a connection that has yet to log in. ports/listener.h bounds their number. */
#define REDIS_STRANGER_REQUEST_BYTES (8 * KIB)

/* A connection with this much unsent is not served until it reads. */
#define REDIS_MAX_OUTPUT_BYTES (8 * MIB)

/* If it goes on sending instead, neither side can move, and it is closed after this long. */
#define REDIS_DEADLOCK_MS 10000

/*
 * All connections' buffers together. Beyond it, modest ones have a reserve, small ones are always
 * granted, and connections that sit on a larger one are closed if another has to wait.
 */
#define REDIS_BUFFER_BUDGET_BYTES (32 * MIB)
#define REDIS_BUFFER_RESERVE_BYTES (16 * MIB)
#define REDIS_MODEST_BUFFER_BYTES (64 * KIB)
#define REDIS_SMALL_BUFFER_BYTES (2 * KIB)
#define REDIS_HOARDING_MS 1000

/* Appends and other requests for the leader that are kept until they are answered. */
#define REDIS_MAX_IN_FLIGHT_BYTES (8 * MIB)
#define REDIS_MAX_CONNECTION_IN_FLIGHT 1024

#endif
