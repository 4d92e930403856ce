/* Requests to the key store's leader, and the words for what comes back. */
#include "client/keys/calls.h"

#include "client/progress.h"
#include "client/requests.h"

static enum baton_code public_code(enum kv_code code)
{
    switch (code) {
    case KV_OK:
        return BATON_OK;
    case KV_TOO_LARGE:
    case KV_TOO_MANY_OPS:
        return BATON_TOO_LARGE;
    case KV_FULL:
        return BATON_STORE_FULL;
    case KV_NO_LEASE:
        return BATON_NO_LEASE;
    case KV_LEASE_EXISTS:
        return BATON_EXISTS;
    case KV_NO_KEY:
        return BATON_NOT_FOUND;
    case KV_COMPACTED:
        return BATON_COMPACTED;
    case KV_FUTURE_REVISION:
        return BATON_FUTURE_REVISION;
    default:
        return BATON_INVALID;
    }
}

enum baton_code keys_fail(struct baton *client, enum kv_code code)
{
    if (public_code(code) != BATON_TOO_LARGE)
        return handle_fail(client, public_code(code), "%s", kv_code_text(code));
    /* The code's own text speaks of an entry. */
    error_set(&client->message, "too large: %s", kv_code_text(code));
    return BATON_TOO_LARGE;
}

enum baton_code keys_fail_old_member(struct baton *client, int member)
{
    return handle_fail(client, BATON_OLD_MEMBERS,
                       "member %d or its leader does not know this request, as happens if it runs "
                       "an earlier release: upgrade every member",
                       member);
}

static enum baton_code explain_failure(struct baton *client, const struct operation *operation)
{
    enum baton_code code = outcome_code(operation);
    if (code == BATON_INVALID)
        return keys_fail_old_member(client, operation->failure.member);
    if (code == BATON_OLD_MEMBERS)
        return handle_fail(client, code,
                           "keys, locks and machines need every member to run this release, and "
                           "one is older, or has been down since the upgrade: see `baton status`");
    if (code == BATON_TOO_LARGE)
        return keys_fail(client, KV_TOO_LARGE);
    if (!is_command(operation) || operation->outcome.status != REPLY_RETRY)
        return requests_outcome(client, operation);
    error_set(&client->message, "not done");
    handle_add_cause(client, ": ", operation->failure);
    return BATON_NOT_APPENDED;
}

enum baton_code keys_outcome(struct baton *client, const struct operation *operation)
{
    const struct reply *outcome = &operation->outcome;
    if (outcome->status != REPLY_OK)
        return explain_failure(client, operation);
    return outcome->verdict.code == KV_OK ? BATON_OK : keys_fail(client, outcome->verdict.code);
}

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

enum baton_code keys_sync(struct baton *client, struct lookup_terms *terms)
{
    struct reply outcome;
    enum baton_code code = keys_ask(client, KEYS_SYNC, 0, &outcome);
    if (code == BATON_OK)
        *terms = (struct lookup_terms){.lineage = outcome.lineage, .position = outcome.value};
    return code;
}
