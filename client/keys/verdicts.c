/* The public codes and words for what the key store and its leader answer. */
#include "client/keys/calls.h"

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
        return handle_fail(
            client, code,
            "keys, locks, machines and users need every member to run this release, and "
            "one is older, or has been down since the upgrade: see `baton status`");
    if (operation->outcome.status == REPLY_REFUSED && operation->outcome.value == MACHINE_STRANDED)
        return handle_fail(client, code,
                           "the key store is stranded, with no snapshot to start from: restore a "
                           "backup, or give up every key with `baton machine drop %s`",
                           KEY_STORE_NAME);
    if (code == BATON_TOO_LARGE)
        return keys_fail(client, KV_TOO_LARGE);
    if (code == BATON_OUTCOME_UNKNOWN)
        return handle_explain_doubt(client, operation);
    if (!is_command(operation) || operation->outcome.status != REPLY_RETRY)
        return handle_explain(client, code, operation->failure);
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
