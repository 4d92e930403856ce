/* Checks a command's bytes, and finds the ops in a change. */
#ifndef BATON_KV_PLAN_H
#define BATON_KV_PLAN_H

#include "common/wire/kv.h"
#include "kv/support.h"

/* What a version and a lease count against the limit, beside keys and values. */
#define VERSION_OVERHEAD_BYTES 128
#define LEASE_BYTES 128

struct planned_op {
    uint32_t offset;
    uint16_t failures; /* a transaction's: the number of the first op after its successes */
    uint16_t end;      /* the number of the first op after it and all that it contains */
};

struct plan {
    const uint8_t *bytes;
    uint32_t count;
    struct planned_op ops[KV_MAX_OPS];
};

/* Takes one op with all that it contains. The plan points into `bytes`, which are aligned. */
enum kv_code kv_plan_ops(struct plan *plan, const uint8_t *bytes, size_t length);

/* Takes a leader's commands too. Only a KV_CHANGE fills in the plan. */
enum kv_code kv_plan_command(struct plan *plan, const uint8_t *bytes, size_t length);

static inline const struct kv_op *plan_op(const struct plan *plan, uint32_t number)
{
    return (const struct kv_op *)(plan->bytes + plan->ops[number].offset);
}

static inline struct bytes op_key(const struct kv_op *op)
{
    return (struct bytes){(const uint8_t *)(op + 1), op->key_length};
}

/* Of a delete, a range or a comparison. */
static inline struct range op_range(const struct kv_op *op)
{
    struct bytes key = op_key(op);
    return (struct range){key, {key.data + key.length, op->other_length - op->value_length}};
}

/* Of a put or a comparison. */
static inline struct bytes op_value(const struct kv_op *op)
{
    size_t length = op->kind == KV_OP_PUT ? op->other_length : op->value_length;
    return (struct bytes){op_key(op).data + op->key_length + op->other_length - length, length};
}

#endif
