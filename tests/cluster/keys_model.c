/* Random nested transactions, whose every result must be that of a plain model. */
#include "keys_user.h"

#define KEYS 12
#define ROUNDS 1500
#define MAX_STEPS 256

struct state {
    int64_t created, modified, version; /* all zero while there is no such key */
    char value;
};

/* What a step must give. */
struct claim {
    int step;
    int ran;
    int succeeded;
    char names[KEYS];
    uint64_t count;
    size_t key_count;
    struct state keys[KEYS];
};

static struct state before[KEYS], now[KEYS];
static struct claim claims[MAX_STEPS];
static size_t claim_count;
static int unwritten; /* no step has written this key or a later one, so none clashes */
static int wrote;
static int64_t revision;
static struct baton_txn *txn;
static const char names[] = "abcdefghijklm";

static int draw(int bound)
{
    static uint64_t state = 14;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % (uint64_t)bound);
}

static struct baton_item name_of(int key)
{
    return (struct baton_item){&names[key], 1};
}

static struct claim *add_claim(int step, int runs)
{
    EXPECT(claim_count < MAX_STEPS);
    claims[claim_count] = (struct claim){.step = step, .ran = runs};
    return &claims[claim_count++];
}

static void claim_keys(struct claim *claim, int from, int to)
{
    for (int key = from; key < to; key++) {
        if (now[key].version == 0)
            continue;
        claim->names[claim->key_count] = names[key];
        claim->keys[claim->key_count++] = now[key];
    }
}

static int add_comparison(void)
{
    int key = draw(KEYS);
    int64_t number = draw(3);
    enum baton_relation relation = (enum baton_relation)draw(4);
    int64_t order = before[key].version - number;
    int may_hold = 1;
    if (draw(2)) {
        baton_txn_if(txn, name_of(key), BATON_KV_VERSION, relation, number, NULL);
    } else {
        baton_txn_if_value(txn, name_of(key), relation, name_of((int)number), NULL);
        order = before[key].value - names[number];
        may_hold = before[key].version != 0;
    }
    const int holds[] = {order == 0, order > 0, order < 0, order != 0};
    return may_hold && holds[relation];
}

static void add_put(int runs, uint64_t flags)
{
    int key = unwritten++, value = draw(3);
    struct claim *claim =
        add_claim(baton_txn_put(txn, name_of(key), name_of(value), WITH(.flags = flags)), runs);
    if (flags != 0)
        claim_keys(claim, key, key + 1);
    if (!runs)
        return;
    int64_t created = now[key].version != 0 ? now[key].created : revision + 1;
    now[key] = (struct state){created, revision + 1, now[key].version + 1, names[value]};
    wrote = 1;
}

static void add_delete(int runs, uint64_t flags)
{
    int from = unwritten;
    unwritten += 1 + (from + 1 < KEYS && draw(2));
    struct claim *claim = add_claim(
        baton_txn_delete(txn, name_of(from), WITH(.flags = flags, .end = name_of(unwritten))),
        runs);
    claim_keys(claim, from, unwritten);
    claim->count = claim->key_count;
    claim->key_count = flags != 0 ? claim->key_count : 0;
    if (runs)
        memset(&now[from], 0, (size_t)(unwritten - from) * sizeof *now);
    wrote |= runs && claim->count > 0;
}

/* NOLINTBEGIN(misc-no-recursion): transactions nest, three deep at most. */
static void fill(struct claim *claim, int depth);

static void add_steps(int runs, int depth)
{
    for (int left = draw(4); left > 0; left--) {
        int kind = draw(6);
        uint64_t flags = draw(2) ? BATON_KV_PREVIOUS : 0;
        if (kind < 2 && unwritten < KEYS) {
            add_put(runs, flags);
        } else if (kind == 2 && unwritten < KEYS) {
            add_delete(runs, flags);
        } else if (kind == 3 && depth < 2) {
            fill(add_claim(baton_txn_begin(txn), runs), depth + 1);
            baton_txn_end(txn);
        } else {
            int from = draw(KEYS);
            int step = baton_txn_get(txn, name_of(from), WITH(.end = name_of(KEYS)));
            claim_keys(add_claim(step, runs), from, KEYS);
        }
    }
}

static void fill(struct claim *claim, int depth)
{
    claim->succeeded = 1;
    for (int left = draw(3); left > 0; left--)
        claim->succeeded &= add_comparison();
    add_steps(claim->ran && claim->succeeded, depth);
    baton_txn_else(txn);
    add_steps(claim->ran && !claim->succeeded, depth);
}
/* NOLINTEND(misc-no-recursion) */

static void check_claim(const struct claim *claim)
{
    const struct baton_kv_result *result = baton_txn_result(txn, claim->step);
    EXPECT((result != NULL) == claim->ran);
    if (result == NULL)
        return;
    EXPECT(result->revision == revision && result->succeeded == claim->succeeded);
    EXPECT(result->count == claim->count && result->key_count == claim->key_count);
    for (size_t i = 0; i < claim->key_count; i++) {
        const struct baton_kv *key = result->keys[i];
        const struct state *state = &claim->keys[i];
        EXPECT(key->key.length == 1 && *(const char *)key->key.data == claim->names[i]);
        EXPECT(key->value.length == 1 && *(const char *)key->value.data == state->value);
        EXPECT(key->created == state->created && key->modified == state->modified);
        EXPECT(key->version == state->version);
    }
}

static void try_transactions(void)
{
    txn = baton_txn_new();
    revision = put("start", "");
    for (int round = 0; round < ROUNDS; round++) {
        struct claim whole = {.ran = 1};
        const struct baton_kv_result *result;
        memcpy(before, now, sizeof now);
        claim_count = 0;
        wrote = 0;
        unwritten = draw(KEYS + 1);
        baton_txn_clear(txn);
        fill(&whole, 0);
        DONE(baton_txn_commit(client, txn, 0, &result));
        revision += wrote;
        EXPECT(result->revision == revision && result->succeeded == whole.succeeded);
        for (size_t i = 0; i < claim_count; i++)
            check_claim(&claims[i]);
    }
    baton_txn_free(txn);
}

int main(int argc, char **argv)
{
    return run_trial(argc, argv, &(struct trial){"transactions", try_transactions}, 1);
}
