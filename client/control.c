/* The public calls that need a leader, and append nothing. */
#include <inttypes.h>

#include "client/requests.h"

enum baton_code baton_barrier(struct baton *client, uint64_t *commit)
{
    return requests_call(client, (struct request){.kind = REQUEST_BARRIER}, commit);
}

enum baton_code baton_transfer(struct baton *client, int node, uint64_t *epoch)
{
    struct request request = {.kind = REQUEST_TRANSFER, .transfer.member = (uint64_t)node};
    enum baton_code code = requests_call(client, request, epoch);
    if (code == BATON_INVALID && handle_is_open(client))
        return handle_fail(client, code, "the cluster has no member %d", node);
    if (code == BATON_UNAVAILABLE)
        return handle_fail(client, code, "member %d is down, is not sound, or did not catch up",
                           node);
    return code;
}

enum baton_code baton_trim(struct baton *client, uint64_t oldest)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    struct request request = {.kind = REQUEST_TRIM, .trim.oldest_index = oldest};
    const struct operation *operation = requests_settle(client, request, NULL);
    if (outcome_code(operation) != BATON_INVALID)
        return requests_outcome(client, operation);
    return handle_fail(client, BATON_INVALID,
                       "nothing was trimmed: %" PRIu64 " is outside the log, whose last index is "
                       "%" PRIu64 ". Ids are indexes, not times",
                       oldest, operation->outcome.value - 1);
}
