/*
 * Comparing every pair of ops would hold up commits. So the keys that are put are sorted, and one
 * pass over the ops keeps sets of their ranks.
 */
#include "kv/overlap.h"

#define WORDS (KV_MAX_OPS / 64)

struct put_keys {
    struct bytes sorted[KV_MAX_OPS];
    size_t count;
};

/* What some path to the present op has written. */
struct written {
    uint64_t put[WORDS];
    uint64_t deleted[WORDS];
};

struct open_txn {
    const struct planned_op *op;
    struct written other; /* before it, and from its failures on, after its successes */
};

static int compare_names(const void *a, const void *b)
{
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

/* How many of the keys lie before the range's start, or before its end. */
static size_t rank(const struct put_keys *keys, struct range range, bool of_end)
{
    size_t low = 0;
    size_t high = keys->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct bytes key = keys->sorted[middle];
        if (of_end ? !range_ends_before(range, key) : bytes_compare(key, range.key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The bits of that word which stand for ranks below `limit`. */
static uint64_t bits_below(size_t word, size_t limit)
{
    uint64_t count = subtract_saturating(limit, 64 * word);
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

/* False if it clashes with what is there. */
static bool add_write(struct written *written, const struct put_keys *keys, const struct kv_op *op)
{
    bool is_put = op->kind == KV_OP_PUT;
    struct range range = is_put ? (struct range){.key = op_key(op)} : op_range(op);
    size_t first = rank(keys, range, false);
    size_t end = is_put ? first + 1 : rank(keys, range, true);
    for (size_t word = first / 64; 64 * word < end; word++) {
        uint64_t bits = bits_below(word, end) & ~bits_below(word, first);
        if (bits & written->put[word] || (is_put && bits & written->deleted[word]))
            return false;
        (is_put ? written->put : written->deleted)[word] |= bits;
    }
    return true;
}

/* Follows the transaction to op `next`. True if that is beyond it. */
static bool pass_branches(struct open_txn *txn, struct written *written, uint32_t next)
{
    if (next == txn->op->failures) {
        struct written before = txn->other;
        txn->other = *written;
        *written = before;
    }
    if (next != txn->op->end)
        return false;
    for (size_t word = 0; word < WORDS; word++) {
        written->put[word] |= txn->other.put[word];
        written->deleted[word] |= txn->other.deleted[word];
    }
    return true;
}

bool kv_writes_overlap(const struct plan *plan)
{
    struct put_keys keys;
    keys.count = 0;
    for (uint32_t i = 0; i < plan->count; i++)
        if (plan_op(plan, i)->kind == KV_OP_PUT)
            keys.sorted[keys.count++] = op_key(plan_op(plan, i));
    qsort(keys.sorted, keys.count, sizeof keys.sorted[0], compare_names);

    struct written written = {0};
    struct open_txn open[KV_MAX_DEPTH];
    size_t depth = 0;
    for (uint32_t i = 0; i < plan->count; i++) {
        const struct kv_op *op = plan_op(plan, i);
        if (op->kind == KV_OP_TXN)
            open[depth++] = (struct open_txn){&plan->ops[i], written};
        if ((op->kind == KV_OP_PUT || op->kind == KV_OP_DELETE) && !add_write(&written, &keys, op))
            return true;
        while (depth > 0 && pass_branches(&open[depth - 1], &written, i + 1))
            depth--;
    }
    return false;
}
