/* Faults are found in etcd's order, so that a request with several gets the same error. */
#include "ports/etcd/translate.h"

#include <stdalign.h>

#include "kv/store.h"

struct open_txn {
    const Etcd__TxnRequest *request;
    size_t number;
    size_t next; /* among its successes, and then its failures */
};

struct translator {
    struct translation *translation;
    struct arena *arena;
    struct kv_encoder encoder;
    size_t deletes;
    size_t ranges;
    size_t depth;
    struct open_txn open[KV_MAX_DEPTH];
};

static bool add_source(struct translator *translator, const Etcd__Op *op)
{
    struct translation *translation = translator->translation;
    size_t parent = translator->depth > 0 ? translator->open[translator->depth - 1].number : 0;
    translation->sources = arena_grow(translator->arena, translation->sources, translation->count,
                                      sizeof(struct source));
    translation->sources[translation->count++] = (struct source){op, parent};
    return translation->count <= KV_MAX_OPS;
}

/* Some clients set a zero in another field than the target's, which means the same as none. */
static struct status add_comparison(struct translator *translator, const Etcd__Compare *compare)
{
    static const Etcd__Compare__OperandCase operands[] = {
        [KV_VERSION] = ETCD__COMPARE__OPERAND_VERSION,
        [KV_CREATED] = ETCD__COMPARE__OPERAND_CREATE_REVISION,
        [KV_MODIFIED] = ETCD__COMPARE__OPERAND_MOD_REVISION,
        [KV_VALUE] = ETCD__COMPARE__OPERAND_VALUE,
        [KV_LEASE] = ETCD__COMPARE__OPERAND_LEASE,
    };
    bool has_value = compare->operand_case == ETCD__COMPARE__OPERAND_VALUE;
    bool has_number = !has_value && compare->operand_case != ETCD__COMPARE__OPERAND__NOT_SET;
    struct kv_span value = has_value ? span_of(compare->value) : KV_NO_SPAN;
    int64_t number = has_number ? compare->version : 0; /* all four share its place */
    if (compare->key.len == 0)
        return FAILURE_EMPTY_KEY;
    if (compare->operand_case != operands[compare->target] && (number != 0 || value.length > 0))
        return FAILURE(INVALID_ARGUMENT,
                       "baton: a comparison's target is not the field that it sets");
    kv_encode_compare(&translator->encoder, bounds_of(compare->key, compare->range_end),
                      (enum kv_target)compare->target, (enum kv_relation)compare->result, number,
                      value);
    return add_source(translator, NULL) ? SUCCESS : FAILURE_TOO_MANY_OPS;
}

static struct status add_txn(struct translator *translator, const Etcd__TxnRequest *txn)
{
    if (translator->depth == KV_MAX_DEPTH ||
        max_u64(txn->n_compare, max_u64(txn->n_success, txn->n_failure)) > KV_MAX_BRANCH_OPS)
        return FAILURE_TOO_MANY_OPS;
    kv_encode_txn(&translator->encoder, (uint16_t)txn->n_compare, (uint16_t)txn->n_success,
                  (uint16_t)txn->n_failure);
    translator->translation->wants_details |= translator->depth > 0;
    translator->open[translator->depth++] =
        (struct open_txn){txn, .number = translator->translation->count - 1};
    struct status status = SUCCESS;
    for (size_t i = 0; i < txn->n_compare && status.code == STATUS_OK; i++)
        status = add_comparison(translator, txn->compare[i]);
    return status;
}

static struct status add_put(struct translator *translator, const Etcd__PutRequest *put)
{
    if (put->key.len == 0)
        return FAILURE_EMPTY_KEY;
    if (put->ignore_value && put->value.len > 0)
        return ETCD_FAILURE(INVALID_ARGUMENT, "value is provided");
    if (put->ignore_lease && put->lease != 0)
        return ETCD_FAILURE(INVALID_ARGUMENT, "lease is provided");
    kv_encode_put(&translator->encoder, span_of(put->key), span_of(put->value), put->lease,
                  (put->ignore_value ? KV_KEEP_VALUE : 0) |
                      (put->ignore_lease ? KV_KEEP_LEASE : 0));
    translator->translation->writes = true;
    translator->translation->wants_details |= put->prev_kv != 0;
    return SUCCESS;
}

static struct status add_delete(struct translator *translator, const Etcd__DeleteRequest *delete)
{
    kv_encode_delete(&translator->encoder, bounds_of(delete->key, delete->range_end));
    translator->translation->writes = true;
    translator->translation->wants_details |= translator->deletes++ > 0 || delete->prev_kv;
    return delete->key.len > 0 ? SUCCESS : FAILURE_EMPTY_KEY;
}

static struct status add_range(struct translator *translator, const Etcd__RangeRequest *range)
{
    struct translation *translation = translator->translation;
    kv_encode_range(&translator->encoder, bounds_of(range->key, range->range_end),
                    range->revision > 0 ? range->revision : 0);
    translation->wants_details = true;
    translation->is_serializable =
        (translator->ranges++ == 0 || translation->is_serializable) && range->serializable;
    return range->key.len > 0 ? SUCCESS : FAILURE_EMPTY_KEY;
}

static struct status add_op(struct translator *translator, const Etcd__Op *op)
{
    if (!add_source(translator, op))
        return FAILURE_TOO_MANY_OPS;
    switch (op->kind_case) {
    case ETCD__OP__KIND_REQUEST_RANGE:
        return add_range(translator, op->request_range);
    case ETCD__OP__KIND_REQUEST_PUT:
        return add_put(translator, op->request_put);
    case ETCD__OP__KIND_REQUEST_DELETE_RANGE:
        return add_delete(translator, op->request_delete_range);
    case ETCD__OP__KIND_REQUEST_TXN:
        return add_txn(translator, op->request_txn);
    default:
        return FAILURE_NO_KEY;
    }
}

/* NULL after the last. */
static const Etcd__Op *next_op(struct translator *translator)
{
    for (; translator->depth > 0; translator->depth--) {
        struct open_txn *open = &translator->open[translator->depth - 1];
        const Etcd__TxnRequest *txn = open->request;
        size_t next = open->next++;
        if (next < txn->n_success)
            return txn->success[next];
        if (next - txn->n_success < txn->n_failure)
            return txn->failure[next - txn->n_success];
    }
    return NULL;
}

struct status translate(const Etcd__Op *root, struct arena *arena, struct translation *translation)
{
    static alignas(8) uint8_t draft[KV_MAX_COMMAND_BYTES];
    *translation = (struct translation){0};
    struct translator translator = {translation, arena,
                                    .encoder = kv_encode_change(draft, sizeof draft)};
    for (const Etcd__Op *op = root; op != NULL; op = next_op(&translator)) {
        struct status status = add_op(&translator, op);
        if (status.code != STATUS_OK)
            return status;
    }
    if (translator.encoder.overflowed)
        return FAILURE_TOO_LARGE;
    if (translation->wants_details)
        kv_want_details(draft);
    size_t length = translator.encoder.length;
    translation->command = (struct kv_span){arena_copy(arena, draft, length), length};
    return status_of_code(kv_check(draft, length));
}
