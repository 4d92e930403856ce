#include "kv/path.h"

enum judgement {
    UNDECIDED,
    HOLDS,
    FAILS,
};

static int compare_target(const struct kv_op *op, const struct version *version)
{
    switch (op->target) {
    case KV_VERSION:
        return THREE_WAY(version->number, op->number);
    case KV_CREATED:
        return THREE_WAY(version->created, op->number);
    case KV_MODIFIED:
        return THREE_WAY(version->revision, op->number);
    case KV_LEASE:
        return THREE_WAY(version->lease, op->number);
    default:
        return bytes_compare(version_value(version), op_value(op));
    }
}

static bool holds_for(const struct kv_op *op, const struct version *version)
{
    int order = compare_target(op, version);
    switch (op->relation) {
    case KV_EQUAL:
        return order == 0;
    case KV_GREATER:
        return order > 0;
    case KV_LESS:
        return order < 0;
    default:
        return order != 0;
    }
}

/* It must hold for every key of its range. With none, numbers are zero, and no value compares. */
static enum judgement judge_comparison(struct path *path, const struct kv_op *op,
                                       const struct keys *keys, int64_t revision, uint64_t *budget)
{
    static const struct version missing;
    struct scan scan = kv_scan_open(keys, op_range(op), moment_after(revision), &path->bookmark);
    for (const struct version *version; (version = kv_scan_step(&scan, budget));) {
        spend(budget, op->value_length);
        path->has_met_key = true;
        if (!holds_for(op, version))
            return FAILS;
    }
    if (!kv_scan_close(&scan))
        return UNDECIDED;
    spend(budget, op->key_length);
    return path->has_met_key || (op->target != KV_VALUE && holds_for(op, &missing)) ? HOLDS : FAILS;
}

static enum judgement judge_txn(struct path *path, const struct plan *plan, const struct keys *keys,
                                int64_t revision, uint64_t *budget)
{
    for (; path->passed < plan_op(plan, path->next)->txn.comparisons; path->passed++) {
        if (*budget == 0)
            return UNDECIDED;
        const struct kv_op *op = plan_op(plan, path->next + 1 + path->passed);
        enum judgement judgement = judge_comparison(path, op, keys, revision, budget);
        if (judgement == UNDECIDED)
            return UNDECIDED;
        kv_bookmark_clear(&path->bookmark);
        path->has_met_key = false;
        if (judgement == FAILS)
            return FAILS;
    }
    return HOLDS;
}

static void take_branch(struct path *path, const struct plan *plan, bool holds)
{
    const struct planned_op *txn = &plan->ops[path->next];
    uint32_t successes = path->next + 1 + plan_op(plan, path->next)->txn.comparisons;
    uint32_t end = holds ? txn->failures : txn->end;
    for (uint32_t i = holds ? successes : txn->failures; i < end; i = plan->ops[i].end)
        path->marks[i] = KV_RUNS;
    if (holds)
        path->marks[path->next] |= KV_HOLDS;
    path->passed = 0;
}

void kv_path_begin(struct path *path, const struct plan *plan)
{
    kv_bookmark_clear(&path->bookmark);
    path->next = path->passed = 0;
    path->has_met_key = false;
    memset(path->marks, 0, plan->count);
    path->marks[0] = KV_RUNS;
}

bool kv_path_judge(struct path *path, const struct plan *plan, const struct keys *keys,
                   int64_t revision, uint64_t *budget)
{
    for (; path->next < plan->count; path->next++) {
        if (!path->marks[path->next] || plan_op(plan, path->next)->kind != KV_OP_TXN)
            continue;
        enum judgement judgement = judge_txn(path, plan, keys, revision, budget);
        if (judgement == UNDECIDED)
            return false;
        take_branch(path, plan, judgement == HOLDS);
    }
    return true;
}
