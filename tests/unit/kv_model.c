#include "tests/unit/kv_model.h"

#include "kv/plan.h"

#define VALUES 4

const char *const model_names[MODEL_KEYS] = {"a",   "aa",  "ab",  "b",  "l", "l/",
                                             "l/1", "l/2", "l/3", "l0", "z", "\xff"};

static uint64_t random_state;

void model_seed(uint64_t seed)
{
    random_state = seed;
}

uint64_t model_random(uint64_t below)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 33) % below;
}

struct model_range model_random_range(void)
{
    int first = (int)model_random(MODEL_KEYS);
    return (struct model_range){first, model_random(2) ? -1 : (int)model_random(MODEL_KEYS + 1)};
}

struct kv_bounds model_bounds(struct model_range range)
{
    struct kv_bounds bounds = bounds_of(model_names[range.first], NULL);
    if (range.end >= 0)
        bounds.end =
            range.end == MODEL_KEYS ? (struct kv_span){"", 1} : span_of(model_names[range.end]);
    return bounds;
}

bool model_range_has(struct model_range range, int key)
{
    return range.end < 0 ? key == range.first : key >= range.first && key < range.end;
}

/* They are in order too. */
struct kv_span model_value(int value)
{
    static const char bytes[900] = "value";
    static const size_t lengths[VALUES] = {0, 1, 9, sizeof bytes};
    return (struct kv_span){bytes, lengths[value]};
}

const struct model_state *model_at(const struct model *model, int64_t revision)
{
    const struct model_state *state = model_latest(model);
    while (state > model->states && state->revision > revision)
        state--;
    require(state->revision == revision);
    return state;
}

static int64_t recent_revision(const struct model *model)
{
    return (int64_t)max_u64(model_latest(model)->revision + 2, 12) - 1 - (int64_t)model_random(12);
}

static struct model_op random_op(const struct model *model, enum kv_op_kind kind)
{
    struct model_op made = {{.kind = kind}, model_random_range(), (int)model_random(VALUES)};
    struct kv_op *op = &made.op;
    if (kind == KV_OP_PUT) {
        made.range.end = -1;
        op->flags = model_random(6) == 0 ? model_random(4) : 0;
        if (!(op->flags & KV_KEEP_LEASE) && model_random(3) == 0)
            op->number = 1 + (int64_t)model_random(MODEL_LEASES);
    } else if (kind == KV_OP_RANGE) {
        op->number = model_random(2) ? 0 : recent_revision(model);
    } else if (kind == KV_OP_COMPARE) {
        op->target = model_random(5);
        op->relation = model_random(4);
        op->number = model_random(2) ? (int64_t)model_random(3) : recent_revision(model);
    } else if (kind == KV_OP_TXN) {
        op->txn.comparisons = model_random(3);
        op->txn.successes = model_random(4);
        op->txn.failures = model_random(3);
    }
    return made;
}

static enum kv_op_kind random_kind(bool is_nested, bool may_nest)
{
    static const enum kv_op_kind kinds[] = {KV_OP_TXN, KV_OP_TXN, KV_OP_PUT,    KV_OP_PUT,
                                            KV_OP_PUT, KV_OP_PUT, KV_OP_DELETE, KV_OP_RANGE};
    size_t first = may_nest ? 0 : 2;
    return kinds[first + model_random((is_nested ? 8 : 7) - first)];
}

void model_random_change(const struct model *model, struct model_change *change)
{
    int children[MODEL_OPS] = {0};
    change->count = 0;
    for (int parent = -1; change->count == 0 || parent >= 0;) {
        const struct kv_op *txn = parent >= 0 ? &change->ops[parent].op : NULL;
        int place = txn ? children[parent]++ - txn->txn.comparisons : 0;
        if (txn && place == txn->txn.successes + txn->txn.failures) {
            parent = change->ops[parent].parent;
            continue;
        }
        struct model_op op =
            random_op(model, place < 0 ? KV_OP_COMPARE : random_kind(txn, change->count < 12));
        op.parent = parent;
        op.is_success = txn && place < txn->txn.successes;
        if (op.op.kind == KV_OP_TXN)
            parent = change->count;
        change->ops[change->count++] = op;
    }
    if (model_random(8) == 0)
        change->ops[0].op.flags |= KV_WANTS_DETAILS;
}

void model_encode(const struct model_change *change, struct kv_encoder *encoder)
{
    for (const struct model_op *op = change->ops; op < change->ops + change->count; op++) {
        struct kv_bounds bounds = model_bounds(op->range);
        struct kv_span value = model_value(op->op.flags & KV_KEEP_VALUE ? 0 : op->value);
        if (op->op.kind == KV_OP_COMPARE)
            kv_encode_compare(encoder, bounds, op->op.target, op->op.relation, op->op.number,
                              value);
        else if (op->op.kind == KV_OP_TXN)
            kv_encode_op(encoder, op->op, KV_NO_SPAN, KV_NO_SPAN);
        else
            kv_encode_op(encoder, op->op, bounds.key,
                         op->op.kind == KV_OP_PUT ? value : bounds.end);
    }
    require(!encoder->overflowed);
}

static bool exclude_each_other(const struct model_op *ops, int first, int second)
{
    for (int a = first; a >= 0; a = ops[a].parent)
        for (int b = second; b >= 0; b = ops[b].parent)
            if (ops[a].parent == ops[b].parent && ops[a].is_success != ops[b].is_success)
                return true;
    return false;
}

bool model_has_duplicate(const struct model_change *change)
{
    const struct model_op *ops = change->ops;
    for (int a = 0; a < change->count; a++)
        for (int b = 0; b < change->count; b++)
            if (a != b && ops[a].op.kind == KV_OP_PUT && ops[b].op.kind <= KV_OP_DELETE &&
                model_range_has(ops[b].range, ops[a].range.first) && !exclude_each_other(ops, a, b))
                return true;
    return false;
}

static bool key_compares(const struct model_key *key, const struct model_op *op)
{
    int64_t has[] = {key->version, key->created, key->modified, key->value, key->lease};
    int64_t left = has[op->op.target];
    int64_t right = op->op.target == KV_VALUE ? op->value : op->op.number;
    bool results[] = {left == right, left > right, right > left, left != right};
    return results[op->op.relation];
}

static bool compares(const struct model_state *state, const struct model_op *op)
{
    bool has_key = false;
    for (int key = 0; key < MODEL_KEYS; key++) {
        if (!model_range_has(op->range, key) || state->keys[key].version == 0)
            continue;
        if (!key_compares(&state->keys[key], op))
            return false;
        has_key = true;
    }
    return has_key || (op->op.target != KV_VALUE && key_compares(&(struct model_key){0}, op));
}

void model_judge(const struct model_state *state, const struct model_change *change, uint8_t *marks)
{
    for (int i = 0; i < change->count; i++) {
        const struct model_op *op = &change->ops[i];
        marks[i] = 0;
        if (op->op.kind == KV_OP_COMPARE && !compares(state, op))
            marks[op->parent] &= ~KV_HOLDS;
        if (op->op.kind != KV_OP_COMPARE &&
            (i == 0 || marks[op->parent] == (op->is_success ? KV_RUNS | KV_HOLDS : KV_RUNS)))
            marks[i] = op->op.kind == KV_OP_TXN ? KV_RUNS | KV_HOLDS : KV_RUNS;
    }
}

static enum kv_code check_put(const struct model *model, const struct model_op *op, bool is_full)
{
    int64_t lease = op->op.number;
    bool lacks_lease = lease != 0 && (model->ttl_ns[lease] == 0 || model->is_void[lease]);
    if (is_full)
        return KV_FULL;
    if (lacks_lease && op->parent < 0)
        return KV_NO_LEASE;
    if (op->op.flags & (KV_KEEP_VALUE | KV_KEEP_LEASE) &&
        model_latest(model)->keys[op->range.first].version == 0)
        return KV_NO_KEY;
    return lacks_lease ? KV_NO_LEASE : KV_OK;
}

static enum kv_code check(const struct model *model, const struct model_change *change,
                          const uint8_t *marks, bool is_full)
{
    enum kv_code code = model_has_duplicate(change) ? KV_DUPLICATE_KEY : KV_OK;
    for (int i = 0; i < change->count && code == KV_OK; i++)
        if (marks[i] && change->ops[i].op.kind == KV_OP_PUT)
            code = check_put(model, &change->ops[i], is_full);
    for (int i = 0; i < change->count && code == KV_OK; i++) {
        int64_t revision = change->ops[i].op.number;
        if (!marks[i] || change->ops[i].op.kind != KV_OP_RANGE || revision == 0)
            continue;
        if (revision < model->compacted)
            code = KV_COMPACTED;
        if (revision > model_latest(model)->revision)
            code = KV_FUTURE_REVISION;
    }
    return code;
}

static struct model_state *draft(struct model *model)
{
    require(model->latest + 1 < MODEL_REVISIONS);
    struct model_state *next = &model->states[model->latest + 1];
    *next = next[-1];
    next->revision++;
    return next;
}

/* The draft becomes the latest, if it has a change. */
static struct kv_outcome commit(struct model *model, bool has_succeeded)
{
    const struct model_state *next = &model->states[model->latest + 1];
    struct kv_outcome outcome = {.verdict.flags = has_succeeded ? KV_SUCCEEDED : 0};
    for (const struct model_key *key = next->keys; key < next->keys + MODEL_KEYS; key++) {
        if (key->modified == next->revision) {
            outcome.verdict.flags |= KV_WROTE;
            outcome.amount += key->version == 0;
        }
    }
    model->latest += outcome.verdict.flags & KV_WROTE ? 1 : 0;
    outcome.revision = model_latest(model)->revision;
    return outcome;
}

static struct kv_outcome fail_with(const struct model *model, enum kv_code code)
{
    return (struct kv_outcome){.verdict.code = code, .revision = model_latest(model)->revision};
}

static void write_key(struct model_key *key, const struct model_op *op, int number,
                      int64_t revision)
{
    if (op->op.kind == KV_OP_DELETE && key->version != 0)
        *key = (struct model_key){.modified = revision, .op = number};
    if (op->op.kind != KV_OP_PUT)
        return;
    *key = (struct model_key){.version = key->version + 1,
                              .created = key->version != 0 ? key->created : revision,
                              .modified = revision,
                              .lease = op->op.flags & KV_KEEP_LEASE ? key->lease : op->op.number,
                              .value = op->op.flags & KV_KEEP_VALUE ? key->value : op->value,
                              .op = number};
}

struct kv_outcome model_apply(struct model *model, const struct model_change *change, bool is_full)
{
    uint8_t marks[MODEL_OPS] = {0};
    model_judge(model_latest(model), change, marks);
    enum kv_code code = check(model, change, marks, is_full);
    if (code != KV_OK)
        return fail_with(model, code);
    struct model_state *next = draft(model);
    for (int i = 0; i < change->count; i++)
        for (int key = 0; key < MODEL_KEYS; key++)
            if (marks[i] && model_range_has(change->ops[i].range, key))
                write_key(&next->keys[key], &change->ops[i], i, next->revision);
    return commit(model, change->ops[0].op.kind != KV_OP_TXN || marks[0] & KV_HOLDS);
}

static struct kv_outcome end_lease(struct model *model, int64_t lease)
{
    if (model->ttl_ns[lease] == 0)
        return fail_with(model, KV_NO_LEASE);
    model->ttl_ns[lease] = 0;
    struct model_state *next = &model->states[model->latest + 1];
    for (int key = 0; key < MODEL_KEYS; key++)
        if (next->keys[key].lease == lease)
            next->keys[key] = (struct model_key){.modified = next->revision};
    return commit(model, true);
}

/* It takes the leader's word that a lease has expired, and cannot tell what a KV_FORGET takes. */
struct kv_outcome model_order(struct model *model, struct kv_order order)
{
    int64_t number = order.arguments.number;
    struct model_state *next = draft(model);
    struct kv_outcome outcome = commit(model, true);
    switch (order.command.kind) {
    case KV_COMPACT:
        if (number <= model->compacted || number > outcome.revision)
            return fail_with(model, number > outcome.revision ? KV_FUTURE_REVISION : KV_COMPACTED);
        model->compacted = number;
        break;
    case KV_GRANT:
        if (model->ttl_ns[number] != 0)
            return fail_with(model, KV_LEASE_EXISTS);
        outcome.amount = model->ttl_ns[number] = order.arguments.amount;
        model->is_void[number] = false;
        break;
    case KV_RENEW:
        if (model->ttl_ns[number] == 0 || model->is_void[number])
            return fail_with(model, KV_NO_LEASE);
        outcome.amount = model->ttl_ns[number];
        break;
    case KV_REVOKE:
    case KV_EXPIRE:
        return end_lease(model, number);
    case KV_JUMP:
        outcome.revision = model->jumped = model->compacted = next->revision = number;
        model->latest++;
        memset(model->is_void, true, sizeof model->is_void);
        break;
    default:
        break;
    }
    return outcome;
}

struct kv_summary model_summary(const struct model *model)
{
    struct kv_summary summary = {0};
    for (int lease = 1; lease <= MODEL_LEASES; lease++)
        summary.leases += model->ttl_ns[lease] != 0;
    summary.bytes = summary.live_bytes = summary.leases * LEASE_BYTES;
    const struct model_state *latest = model_latest(model);
    for (const struct model_state *state = model_at(model, (int64_t)max_u64(model->compacted, 1));
         state <= latest; state++) {
        for (int i = 0; i < MODEL_KEYS; i++) {
            const struct model_key *key = &state->keys[i];
            if (key->version == 0 || (state < latest && state[1].keys[i].modified == key->modified))
                continue;
            uint64_t bytes =
                VERSION_OVERHEAD_BYTES + strlen(model_names[i]) + model_value(key->value).length;
            summary.bytes += bytes;
            summary.live_bytes += state == latest ? bytes : 0;
            summary.keys += state == latest;
        }
    }
    return summary;
}
