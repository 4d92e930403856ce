#include "fabric/verbs/sizes.h"

#include <errno.h>

#define USUAL_INLINE_BYTES 256
#define USUAL_SEND_DEPTH (2 * VERBS_RESERVED_WRITES)
#define USUAL_RECEIVE_DEPTH (32 + VERBS_MAX_CREDITS)

/* Generous guesses at a device's own memory for a completion, and for a request's header. */
#define COMPLETION_BYTES 128
#define REQUEST_BYTES 256

/* A link's grants in both directions, and its spare. */
#define LOG_PAIRS 3

static uint32_t set_or(int setting, uint32_t usual)
{
    return setting >= 0 ? (uint32_t)setting : usual;
}

static struct verbs_sizes wanted_sizes(const struct config_verbs *overrides)
{
    return (struct verbs_sizes){
        .inline_bytes = set_or(overrides->inline_bytes, USUAL_INLINE_BYTES),
        .send_depth = set_or(overrides->send_depth, USUAL_SEND_DEPTH),
        .receive_depth = set_or(overrides->receive_depth, USUAL_RECEIVE_DEPTH),
    };
}

static bool fits(const struct verbs_sizes *sizes, const struct ibv_device_attr *limits)
{
    return sizes->send_depth <= (uint32_t)limits->max_qp_wr &&
           verbs_control_sends(sizes) <= (uint32_t)limits->max_qp_wr &&
           verbs_completions(sizes) <= (uint32_t)limits->max_cqe;
}

int verbs_sizes_choose(struct verbs_sizes *sizes, struct ibv_context *context,
                       const struct config_verbs *overrides, struct error *error)
{
    const char *name = ibv_get_device_name(context->device);
    struct ibv_device_attr limits;
    errno = ibv_query_device(context, &limits);
    if (errno != 0)
        return error_system(error, "%s does not tell its limits", name);

    bool own_sends = overrides->send_depth >= 0;
    bool own_receives = overrides->receive_depth >= 0;
    *sizes = wanted_sizes(overrides);
    if (sizes->send_depth < VERBS_MIN_SEND_DEPTH)
        return error_set(error, "send_depth = %u under [verbs] is too small: Baton needs %d",
                         sizes->send_depth, VERBS_MIN_SEND_DEPTH);
    if (sizes->receive_depth < VERBS_MIN_RECEIVE_DEPTH)
        return error_set(error, "receive_depth = %u under [verbs] is too small: Baton needs %d",
                         sizes->receive_depth, VERBS_MIN_RECEIVE_DEPTH);

    while (!own_sends && !fits(sizes, &limits) && sizes->send_depth > VERBS_MIN_SEND_DEPTH)
        sizes->send_depth--;
    while (!own_receives && !fits(sizes, &limits) && sizes->receive_depth > VERBS_MIN_RECEIVE_DEPTH)
        sizes->receive_depth--;
    if (fits(sizes, &limits))
        return 0;
    return error_set(error,
                     "%s cannot do send_depth = %u with receive_depth = %u: those need room for %u "
                     "completions, and it allows %d, and %d requests in a queue",
                     name, sizes->send_depth, sizes->receive_depth, verbs_completions(sizes),
                     limits.max_cqe, limits.max_qp_wr);
}

static uint64_t whole_mebibytes(uint64_t bytes)
{
    return (bytes + MIB - 1) / MIB * MIB;
}

uint64_t verbs_locked_bytes_shared(const struct verbs_sizes *sizes)
{
    return whole_mebibytes(VERBS_PROOF_BYTES +
                           (uint64_t)verbs_completions(sizes) * COMPLETION_BYTES);
}

uint64_t verbs_locked_bytes_per_peer(const struct verbs_sizes *sizes)
{
    uint64_t message = 2 * (MAX_MESSAGE_BYTES + REQUEST_BYTES);
    uint64_t write = 2 * COPIED_PIECE_BYTES + LOG_PAIRS * (REQUEST_BYTES + sizes->inline_bytes);
    return whole_mebibytes(VERBS_PROOF_BYTES + sizes->receive_depth * message +
                           sizes->send_depth * write);
}

uint64_t verbs_locked_bytes(const struct config_verbs *overrides, size_t peers)
{
    struct verbs_sizes sizes = wanted_sizes(overrides);
    return verbs_locked_bytes_shared(&sizes) + peers * verbs_locked_bytes_per_peer(&sizes);
}
