#include "kv/plan.h"

#include "kv/overlap.h"
#include "kv/store.h"

/* A transaction that is being read, and how many ops each of its lists still lacks. */
struct open_txn {
    uint32_t number;
    uint32_t comparisons;
    uint32_t successes;
    uint32_t failures;
};

struct parser {
    struct plan *plan;
    size_t length;
    size_t offset;
    uint64_t data_bytes;
    uint32_t depth;
    struct open_txn open[KV_MAX_DEPTH];
};

static bool is_well_formed(const struct kv_op *op)
{
    unsigned flags = op->flags & ~(unsigned)KV_WANTS_DETAILS;
    if (op->kind != KV_OP_COMPARE && (op->target || op->relation || op->value_length))
        return false;
    switch (op->kind) {
    case KV_OP_PUT:
        return !(flags & ~(unsigned)(KV_KEEP_VALUE | KV_KEEP_LEASE)) &&
               !(flags & KV_KEEP_VALUE && op->other_length) &&
               !(flags & KV_KEEP_LEASE && op->number);
    case KV_OP_DELETE:
        return !flags && op->number == 0;
    case KV_OP_RANGE:
        return !flags && op->number >= 0;
    case KV_OP_TXN:
        return !flags && !op->key_length && !op->other_length && !op->txn.reserved;
    case KV_OP_COMPARE:
        return !flags && op->target <= KV_LEASE && op->relation <= KV_NOT_EQUAL &&
               op->value_length <= op->other_length;
    default:
        return false;
    }
}

/* Counts the op against the list that it lies in. False if it does not belong there. */
static bool take_place(struct parser *parser, const struct kv_op *op)
{
    if (parser->depth == 0)
        return op->kind != KV_OP_COMPARE && op->kind != KV_OP_RANGE;
    struct open_txn *txn = &parser->open[parser->depth - 1];
    if (txn->comparisons > 0) {
        txn->comparisons--;
        return op->kind == KV_OP_COMPARE;
    }
    if (txn->successes > 0)
        txn->successes--;
    else
        txn->failures--;
    return op->kind != KV_OP_COMPARE;
}

static enum kv_code open_txn(struct parser *parser, const struct kv_op *op)
{
    if (parser->depth == KV_MAX_DEPTH || op->txn.comparisons > KV_MAX_BRANCH_OPS ||
        op->txn.successes > KV_MAX_BRANCH_OPS || op->txn.failures > KV_MAX_BRANCH_OPS)
        return KV_TOO_MANY_OPS;
    parser->open[parser->depth++] = (struct open_txn){parser->plan->count - 1, op->txn.comparisons,
                                                      op->txn.successes, op->txn.failures};
    return KV_OK;
}

/* Notes the branches that end with the op just read. */
static void close_txns(struct parser *parser)
{
    for (; parser->depth > 0; parser->depth--) {
        const struct open_txn *txn = &parser->open[parser->depth - 1];
        struct planned_op *planned = &parser->plan->ops[txn->number];
        if (txn->comparisons > 0 || txn->successes > 0)
            return;
        if (planned->failures == 0)
            planned->failures = (uint16_t)parser->plan->count;
        if (txn->failures > 0)
            return;
        planned->end = (uint16_t)parser->plan->count;
    }
}

static enum kv_code read_op(struct parser *parser)
{
    struct plan *plan = parser->plan;
    size_t left = parser->length - parser->offset;
    if (left < sizeof(struct kv_op))
        return KV_MALFORMED;
    const struct kv_op *op = (const struct kv_op *)(plan->bytes + parser->offset);
    uint64_t data_bytes = (uint64_t)op->key_length + op->other_length;
    if (align8(data_bytes) > left - sizeof *op || !is_well_formed(op) || !take_place(parser, op))
        return KV_MALFORMED;
    if (plan->count == KV_MAX_OPS)
        return KV_TOO_MANY_OPS;

    plan->ops[plan->count] =
        (struct planned_op){.offset = (uint32_t)parser->offset, .end = (uint16_t)(plan->count + 1)};
    plan->count++;
    parser->offset += sizeof *op + align8(data_bytes);
    parser->data_bytes += data_bytes;
    if (op->kind == KV_OP_TXN)
        return open_txn(parser, op);
    if (op->key_length == 0)
        return KV_EMPTY_KEY;
    bool is_too_large = op->key_length > KV_MAX_KEY_BYTES || parser->data_bytes > KV_MAX_DATA_BYTES;
    return is_too_large ? KV_TOO_LARGE : KV_OK;
}

enum kv_code kv_plan_ops(struct plan *plan, const uint8_t *bytes, size_t length)
{
    struct parser parser; /* its stack is not cleared, since every put comes through here */
    parser.plan = plan;
    parser.length = length;
    parser.offset = parser.data_bytes = parser.depth = 0;
    plan->bytes = bytes;
    plan->count = 0;
    do {
        enum kv_code code = read_op(&parser);
        if (code != KV_OK)
            return code;
        close_txns(&parser);
    } while (parser.depth > 0);
    if (parser.offset != length)
        return KV_MALFORMED;
    return plan->count > 2 && kv_writes_overlap(plan) ? KV_DUPLICATE_KEY : KV_OK;
}

static enum kv_code check_order(const struct kv_order *order)
{
    const struct kv_arguments *arguments = &order->arguments;
    switch (order->command.kind) {
    case KV_GRANT:
        if (arguments->number == 0)
            return KV_MALFORMED;
        return arguments->amount < KV_MIN_TTL_NS || arguments->amount > KV_MAX_TTL_NS ? KV_BAD_TTL
                                                                                      : KV_OK;
    case KV_COMPACT:
    case KV_REVOKE:
    case KV_RENEW:
    case KV_EXPIRE:
    case KV_CLOCK:
    case KV_FORGET:
    case KV_JUMP:
        return KV_OK;
    default:
        return KV_MALFORMED;
    }
}

enum kv_code kv_plan_command(struct plan *plan, const uint8_t *bytes, size_t length)
{
    const struct kv_command *command = (const struct kv_command *)bytes;
    if (length > KV_MAX_COMMAND_BYTES)
        return KV_TOO_LARGE;
    if (length < sizeof *command || command->flags & ~KV_STORE_IS_FULL)
        return KV_MALFORMED;
    if (command->kind == KV_CHANGE)
        return kv_plan_ops(plan, bytes + sizeof *command, length - sizeof *command);
    if (length != sizeof(struct kv_order))
        return KV_MALFORMED;
    return check_order((const struct kv_order *)bytes);
}

enum kv_code kv_check(const uint8_t *bytes, size_t length)
{
    struct plan plan;
    enum kv_code code = kv_plan_command(&plan, bytes, length);
    if (code == KV_OK && ((const struct kv_command *)bytes)->kind > KV_REVOKE)
        return KV_MALFORMED;
    return code;
}

uint64_t kv_cost(const uint8_t *bytes, size_t length, uint64_t kept_bytes)
{
    const struct kv_command *command = (const struct kv_command *)bytes;
    if (command->kind != KV_CHANGE)
        return command->kind == KV_GRANT ? LEASE_BYTES : 0;
    uint64_t cost = 0;
    for (size_t offset = sizeof *command; offset < length;) {
        const struct kv_op *op = (const struct kv_op *)(bytes + offset);
        uint64_t data_bytes = (uint64_t)op->key_length + op->other_length;
        if (op->kind == KV_OP_PUT)
            cost +=
                VERSION_OVERHEAD_BYTES + data_bytes + (op->flags & KV_KEEP_VALUE ? kept_bytes : 0);
        offset += sizeof *op + align8(data_bytes);
    }
    return cost;
}
