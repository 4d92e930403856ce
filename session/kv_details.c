#include "session/kv_details.h"

static const struct kv_op *op_at(const struct kv_details *details, size_t offset)
{
    return (const void *)((const uint8_t *)details->ops.data + offset);
}

static void count_deletes(struct kv_details *details)
{
    size_t offset = 0;
    for (uint32_t number = 0; number < details->op_count; number++) {
        const struct kv_op *op = op_at(details, offset);
        details->deletes += op->kind == KV_OP_DELETE && (details->path[number] & KV_RUNS) != 0;
        offset += kv_op_bytes(op);
    }
}

/* With no transaction inside another, the verdict says which ops ran. */
static void take_flat_path(struct kv_details *details, bool succeeded)
{
    const struct kv_op *first = op_at(details, 0);
    memset(details->path, 0, details->op_count);
    details->path[0] = KV_RUNS | (succeeded ? KV_HOLDS : 0);
    if (first->kind == KV_OP_TXN) {
        size_t from = 1U + first->txn.comparisons + (succeeded ? 0U : first->txn.successes);
        memset(details->path + from, KV_RUNS,
               succeeded ? first->txn.successes : first->txn.failures);
    }
    details->has_path = true;
    count_deletes(details);
}

void kv_details_init(struct kv_details *details, struct kv_span command,
                     const struct reply *outcome)
{
    memset(details, 0, offsetof(struct kv_details, path));
    details->ops = (struct kv_span){(const struct kv_command *)command.data + 1,
                                    command.length - sizeof(struct kv_command)};
    bool is_nested = false;
    for (size_t at = 0; at < details->ops.length; at += kv_op_bytes(op_at(details, at))) {
        is_nested |= at > 0 && op_at(details, at)->kind == KV_OP_TXN;
        details->op_count++;
    }
    details->is_read = outcome == NULL;
    if (details->is_read)
        return;
    details->revision = (int64_t)outcome->value;
    details->deleted = outcome->amount;
    details->wrote = (outcome->verdict.flags & KV_WROTE) != 0;
    if (!is_nested)
        take_flat_path(details, (outcome->verdict.flags & KV_SUCCEEDED) != 0);
}

struct kv_query kv_details_path_query(const struct kv_details *details)
{
    return (struct kv_query){
        .kind = KV_QUERY_PATH,
        .flags = details->is_read ? 0 : KV_CONTINUES,
        .revision = details->revision - details->wrote,
    };
}

bool kv_details_take_path(struct kv_details *details, const struct kv_answer *answer)
{
    if (answer->count != details->op_count)
        return false;
    memcpy(details->path, answer + 1, answer->count);
    if (details->is_read)
        details->revision = answer->revision;
    details->has_path = true;
    count_deletes(details);
    return (details->path[0] & KV_RUNS) != 0;
}

bool kv_details_next(struct kv_details *details, struct kv_step *step)
{
    while (details->next_number < details->op_count) {
        const struct kv_op *op = op_at(details, details->next_at);
        uint32_t number = details->next_number++;
        details->next_at += kv_op_bytes(op);
        if (op->kind != KV_OP_COMPARE && (details->path[number] & KV_RUNS) != 0) {
            *step = (struct kv_step){op, number, (details->path[number] & KV_HOLDS) != 0};
            return true;
        }
    }
    return false;
}

enum kv_code kv_details_query(const struct kv_details *details, struct kv_step step,
                              struct kv_query *query, struct kv_bounds *bounds)
{
    const struct kv_op *op = step.op;
    const uint8_t *key = (const uint8_t *)(op + 1);
    *bounds = (struct kv_bounds){
        {key, op->key_length},
        {key + op->key_length, op->kind == KV_OP_PUT ? 0 : op->other_length},
    };
    *query = (struct kv_query){
        .kind = KV_QUERY_RANGE, .flags = KV_CONTINUES, .revision = details->revision};
    if (op->kind == KV_OP_RANGE && op->number > 0) {
        /* A command's ranges were checked when it was applied, and a read's are checked now. */
        query->revision = op->number;
        query->flags = details->is_read ? 0 : KV_CONTINUES;
        return op->number > details->revision ? KV_FUTURE_REVISION : KV_OK;
    }
    if (details->wrote) {
        query->flags |= KV_AT_STEP;
        query->step = step.number;
    }
    return KV_OK;
}
