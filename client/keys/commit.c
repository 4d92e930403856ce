/* The public calls that run a transaction, and give the results of its steps. */
#include "client/keys/txn.h"
#include "client/requests.h"

static enum baton_code check(struct baton *client, const struct baton_txn *txn)
{
    if (!handle_is_open(client))
        return BATON_INVALID;
    if (txn == NULL || txn->lacks_memory)
        return handle_fail(client, BATON_NO_RESOURCES, "no room for the transaction");
    if (txn->mistake.code == KV_OK && txn->depth > 1)
        return handle_fail(client, BATON_INVALID, "a baton_txn_begin() has no baton_txn_end()");
    return keys_refuse(client, txn->mistake);
}

static void forget_results(struct baton_txn *txn)
{
    for (uint32_t i = 0; txn != NULL && i < txn->step_count; i++) {
        found_clear(&txn->steps[i].found);
        txn->steps[i].ran = false;
    }
}

static struct kv_span command_of(const struct baton_txn *txn)
{
    return (struct kv_span){txn->command.bytes, txn->command.length};
}

static enum baton_code find_path(struct baton *client, const struct lookup_terms *terms,
                                 struct kv_details *details)
{
    enum baton_code code = keys_lookup(client, terms, kv_details_path_query(details),
                                       (struct kv_bounds){.key = details->ops});
    if (code == BATON_OK && !kv_details_take_path(details, keys_answer(client)))
        return keys_fail_garbled(client);
    return code;
}

static enum baton_code find_results(struct baton *client, struct baton_txn *txn,
                                    const struct lookup_terms *terms, struct kv_details *details)
{
    enum baton_code code = BATON_OK;
    for (struct kv_step ran; code == BATON_OK && kv_details_next(details, &ran);) {
        struct step *step = &txn->steps[ran.number];
        code = gather_step(client, terms, details, ran, &step->options, &step->found);
        step->ran = true;
    }
    txn->steps[0].found.result.count = details->deleted;
    return code;
}

static enum baton_code read_only(struct baton *client, struct baton_txn *txn, uint64_t flags)
{
    struct kv_details details;
    kv_details_init(&details, command_of(txn), NULL);
    enum baton_code code = find_path(client, keys_first_terms(flags), &details);
    if (code != BATON_OK)
        return code;
    struct lookup_terms terms = keys_terms(client);
    terms.revision = details.revision;
    return find_results(client, txn, &terms, &details);
}

static enum baton_code change(struct baton *client, struct baton_txn *txn)
{
    if (txn->wants_details)
        kv_want_details(txn->command.bytes);
    struct reply outcome;
    enum baton_code code = keys_command(client, txn->command.bytes, txn->command.length, &outcome);
    if (code != BATON_OK)
        return code;
    struct kv_details details;
    struct lookup_terms terms = keys_terms_after(&outcome);
    kv_details_init(&details, command_of(txn), &outcome);
    if (kv_details_lack_path(&details))
        code = find_path(client, &terms, &details);
    if (code == BATON_OK)
        code = find_results(client, txn, &terms, &details);
    return code == BATON_OK ? code : keys_fail_applied(client, details.revision);
}

enum baton_code baton_txn_commit(struct baton *client, struct baton_txn *txn, uint64_t flags,
                                 const struct baton_kv_result **result)
{
    forget_results(txn);
    enum baton_code code = check(client, txn);
    if (code != BATON_OK)
        return code;
    if ((flags & ~(uint64_t)(txn->writes ? 0 : BATON_KV_STALE)) != 0)
        return handle_fail(client, BATON_INVALID,
                           "a commit's only flag is BATON_KV_STALE, if it has no put or delete");
    code = keys_make_room(client);
    if (code == BATON_OK)
        code = txn->writes ? change(client, txn) : read_only(client, txn, flags);
    if (code != BATON_OK)
        forget_results(txn);
    else if (result != NULL)
        *result = &txn->steps[0].found.result;
    return code;
}

const struct baton_kv_result *baton_txn_result(const struct baton_txn *txn, int step)
{
    if (txn == NULL || step < 0 || (uint32_t)step >= txn->step_count || !txn->steps[step].ran)
        return NULL;
    return &txn->steps[step].found.result;
}

enum baton_code baton_txn_submit(struct baton *client, const struct baton_txn *txn, uint64_t flags,
                                 void *context)
{
    enum baton_code code = check(client, txn);
    if (code != BATON_OK)
        return code;
    if ((flags & ~(uint64_t)BATON_KV_MORE) != 0)
        return handle_fail(client, BATON_INVALID, "a submit's only flag is BATON_KV_MORE");
    if (!txn->writes)
        return handle_fail(client, BATON_INVALID,
                           "a transaction with no put or delete is a read: commit it instead");
    return requests_submit_command(client, txn->command.bytes, txn->command.length, flags != 0,
                                   context);
}
