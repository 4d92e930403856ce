/* Requests to the key store's leader. */
#include "client/keys/calls.h"

#include <sys/random.h>

#include "client/progress.h"
#include "client/requests.h"

static enum baton_code call(struct baton *client, struct request request, const void *payload,
                            struct reply *outcome)
{
    const struct operation *operation = requests_settle(client, request, payload);
    enum baton_code code = keys_outcome(client, operation);
    if (code == BATON_OK && outcome != NULL)
        *outcome = operation->outcome;
    return code;
}

enum baton_code keys_command(struct baton *client, const void *command, size_t length,
                             struct reply *outcome)
{
    if (length > KV_MAX_COMMAND_BYTES)
        return keys_fail(client, KV_TOO_LARGE);
    return call(client, (struct request){.length = (uint32_t)length, .kind = REQUEST_COMMAND},
                command, outcome);
}

enum baton_code keys_ask(struct baton *client, enum keys_question question, int64_t lease,
                         struct reply *outcome)
{
    /* The leader would not wait for the commands that this handle has in flight. */
    if (!progress_settled(client))
        progress_until(client, progress_settled, BATON_FOREVER);
    return call(client, (struct request){.kind = REQUEST_KEYS, .keys = {question, lease}}, NULL,
                outcome);
}

enum baton_code keys_draw_lease(struct baton *client, int64_t *lease)
{
    for (*lease = 0; *lease == 0; *lease &= INT64_MAX) {
        if (getrandom(lease, sizeof *lease, 0) < 0)
            return handle_fail(client, BATON_NO_RESOURCES, "cannot draw a lease's id");
    }
    return BATON_OK;
}

enum baton_code keys_sync(struct baton *client, struct lookup_terms *terms)
{
    struct reply outcome;
    enum baton_code code = keys_ask(client, KEYS_SYNC, 0, &outcome);
    if (code == BATON_OK)
        *terms = (struct lookup_terms){.lineage = outcome.lineage, .position = outcome.value};
    return code;
}
