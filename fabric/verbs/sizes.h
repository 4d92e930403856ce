/* The depth of every queue, and what follows from those. */
#ifndef BATON_FABRIC_VERBS_SIZES_H
#define BATON_FABRIC_VERBS_SIZES_H

#include <infiniband/verbs.h>

#include "common/base/bounds.h"
#include "common/base/error.h"
#include "common/config/config.h"
#include "common/wire/remote.h"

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

/*
 * Takes the depths that are set, or else the usual ones, or the most that the device allows. The
 * inline size is only the first to try.
 */
int verbs_sizes_choose(struct verbs_sizes *sizes, struct ibv_context *context,
                       const struct config_verbs *overrides, struct error *error);

/* Messages that may be on their way to a peer, or waiting there for its process. */
static inline uint32_t verbs_message_window(uint32_t receive_depth)
{
    return (receive_depth / VERBS_MAX_CREDITS - 1) * VERBS_MAX_CREDITS;
}

/* Messages, credits and one read. */
static inline uint32_t verbs_control_sends(const struct verbs_sizes *sizes)
{
    return sizes->receive_depth + 1;
}

/* When queue pairs fail, every request completes, signalled or not. */
static inline uint32_t verbs_completions(const struct verbs_sizes *sizes)
{
    return (MAX_MEMBERS - 1) *
           (sizes->receive_depth + verbs_control_sends(sizes) + sizes->send_depth);
}

/* What a device may lock besides the regions: for its context and completions, and for a peer. */
uint64_t verbs_locked_bytes_shared(const struct verbs_sizes *sizes);
uint64_t verbs_locked_bytes_per_peer(const struct verbs_sizes *sizes);

/* Their sum under these settings, for a caller with no device open. */
uint64_t verbs_locked_bytes(const struct config_verbs *overrides, size_t peers);

#endif
