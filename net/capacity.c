#include "net/capacity.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <uv.h>

#include "common/wire/session.h"
#include "net/relay.h"

/* Files, event loops, listeners, the fabric's own, and those that are open for a moment. */
#define OWN_DESCRIPTORS 64

/* A connection and a call, the fabric's link and its successor, and a lookup of the name. */
#define DESCRIPTORS_PER_PEER 8

/* libfabric accepts for itself, and fabric/ofi/listener.c can only hang up afterwards. */
#define OFI_CALLERS 96

/* The ports' buffers, which have bounds of their own, and the member's tables. */
#define OWN_BYTES (256 * MIB)

#define FEWEST_CLIENTS ((uint64_t)16) /* of each kind */

/* Members can be added while it runs, so this is for the largest cluster. */
static uint64_t reserved_descriptors(const struct config *config)
{
    uint64_t peers = DESCRIPTORS_PER_PEER * (MAX_MEMBERS - 1) + PEER_MAX_CALLERS +
                     (config->fabric == FABRIC_OFI ? OFI_CALLERS : 0);
    /* An operator's session may be local, while greetings fill its room at the port. */
    uint64_t operators = CLIENT_MAX_SURPLUS + NATIVE_MIN_GREETING + 2 * OPERATOR_SESSIONS;
    uint64_t per_http_caller = config->tls.cert[0] != '\0' ? RELAY_DESCRIPTORS : 1;
    uint64_t http = per_http_caller * HTTP_MAX_CONNECTIONS + HTTP_MAX_CLOSING;
    return OWN_DESCRIPTORS + peers + operators + http;
}

static uint64_t left_of(uint64_t whole, uint64_t taken)
{
    return whole - min_u64(whole, taken);
}

static size_t share_of(uint64_t available, uint64_t most)
{
    return max_u64(min_u64(available, most), FEWEST_CLIENTS);
}

struct capacity capacity_within(const struct config *config, uint64_t descriptors,
                                uint64_t memory_bytes)
{
    struct capacity capacity = {.descriptors = descriptors,
                                .reserved = reserved_descriptors(config)};
    uint64_t spare = left_of(descriptors, capacity.reserved);
    /* A local client can fill its session's memory, and the member cannot take that back. */
    uint64_t fitting =
        left_of(memory_bytes, config->ring_bytes + OWN_BYTES) / 4 * 3 / SESSION_BYTES;
    capacity.local_sessions = share_of(min_u64(spare / 4, fitting), CLIENT_MAX_SESSIONS);
    capacity.remote_sessions = share_of(spare / 4, REMOTE_MAX_SESSIONS);
    uint64_t sessions = capacity.local_sessions + capacity.remote_sessions;
    capacity.connections = share_of(left_of(spare, sessions), CLIENT_MAX_CONNECTIONS);
    capacity.is_overdrawn = sessions + capacity.connections > spare;
    return capacity;
}

struct capacity capacity_of_process(const struct config *config)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    /* Each is zero if it is not known, and less one is then the largest. */
    uint64_t memory_bytes = min_u64(uv_get_total_memory() - 1, uv_get_constrained_memory() - 1);
    return capacity_within(config, limit.rlim_cur, memory_bytes);
}

struct capacity_text capacity_text(const struct capacity *capacity)
{
    struct capacity_text words;
    (void)snprintf(
        words.text, sizeof words.text,
        "%zu Redis or etcd connections, and %zu local and %zu remote library sessions, with "
        "%" PRIu64 " of %" PRIu64 " descriptors kept for the log, peers and operators",
        capacity->connections, capacity->local_sessions, capacity->remote_sessions,
        min_u64(capacity->reserved, capacity->descriptors), capacity->descriptors);
    return words;
}
