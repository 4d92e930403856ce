/*
 * Random commands, in tiny slices between queries, tidying and snapshots, against a naive model.
 * Each snapshot is restored, given the commands since its freeze, and must then be the same store.
 */
#include <stdlib.h>

#include "tests/unit/kv_probe.h"

#define SEEDS 40
#define COMMANDS 700
#define PROBES 4
#define PRODUCERS 5

struct logged {
    struct kv_input input;
    struct kv_outcome outcome;
};

static struct kv_settings settings;
static struct kv *kv;
static struct model model;
static struct probe probes[PROBES];
static struct logged commands[4 * COMMANDS];
static size_t command_count;
static uint64_t era;
static uint64_t safe_until_ns[MODEL_LEASES + 1];

static enum {
    THAWED,
    SAVING,
    SAVED
} snapshot;
static struct saved_bytes saved;
static size_t frozen_at;
static unsigned restores;

static bool are_same(struct kv_outcome a, struct kv_outcome b)
{
    return a.fate == b.fate && a.verdict.code == b.verdict.code &&
           a.verdict.flags == b.verdict.flags && a.revision == b.revision && a.amount == b.amount;
}

static void interleave(bool is_applying)
{
    while (model_random(4) != 0) {
        uint64_t choice = model_random(PROBES + 3);
        slice_budget = 1 + model_random(3);
        if (choice < PROBES)
            probe_step(&probes[choice], kv, &model, is_applying);
        else if (choice == PROBES)
            kv_tidy(kv, now_ns, &(uint64_t){3 * slice_budget});
        else if (snapshot == SAVING && save_slice(kv, &saved, 1 + model_random(2000)))
            snapshot = SAVED;
    }
}

static struct kv_outcome run(const void *bytes, size_t length, uint64_t producer)
{
    require(command_count < sizeof commands / sizeof *commands);
    struct logged *logged = &commands[command_count++];
    uint8_t *copy = malloc(length);
    require(copy);
    struct kv_command *head = memcpy(copy, bytes, length);
    head->since = command_count;
    head->user = producer > 1;
    logged->input = (struct kv_input){copy, length, command_count, producer, command_count};
    kv_begin(kv, &logged->input);
    for (uint64_t budget = 1 + model_random(3); !kv_apply(kv, now_ns, &budget, &logged->outcome);
         budget = 1 + model_random(3)) {
        require(budget == 0);
        interleave(true);
    }
    return logged->outcome;
}

static void change_keys(void)
{
    struct model_change change;
    model_random_change(&model, &change);
    struct kv_encoder *encoder = new_change();
    model_encode(&change, encoder);
    require(kv_check(encoder->bytes, encoder->length) ==
            (model_has_duplicate(&change) ? KV_DUPLICATE_KEY : KV_OK));
    bool is_full = model_random(30) == 0;
    ((struct kv_command *)encoder->bytes)->flags = is_full ? KV_STORE_IS_FULL : 0;
    uint64_t most =
        kv_summarise(kv).bytes + kv_cost(encoder->bytes, encoder->length, KV_MAX_DATA_BYTES);
    struct kv_outcome outcome = run(encoder->bytes, encoder->length, model_random(PRODUCERS));
    require(are_same(outcome, model_apply(&model, &change, is_full)));
    require(kv_summarise(kv).bytes <= most);
}

static void give_order(struct kv_order order)
{
    uint16_t kind = order.command.kind;
    int64_t number = order.arguments.number;
    require(kind != KV_EXPIRE || now_ns >= safe_until_ns[number]);
    struct kv_outcome outcome = run(&order, sizeof order, 0);
    require(are_same(outcome, model_order(&model, order)));
    if ((kind == KV_GRANT || kind == KV_RENEW) && outcome.verdict.code == KV_OK)
        safe_until_ns[number] = now_ns + outcome.amount;
    if (kind == KV_FORGET)
        model.compacted =
            ask(kv, (struct kv_query){.kind = KV_QUERY_SUMMARY}, bounds_of("", NULL))->compacted;
}

static void lead(void)
{
    era += model_random(10) == 0;
    uint64_t wall_us = (1800000000 + era) * (uint64_t)1000000;
    kv_begin_leading(kv, (struct kv_term){era, wall_us}, now_ns);
}

static void renew(int64_t lease)
{
    struct kv_order renewal;
    uint64_t ttl_ns = kv_renew(kv, lease, now_ns, &renewal);
    if (ttl_ns == 0) {
        give_order(renewal);
        return;
    }
    require(ttl_ns == model.ttl_ns[lease] && !model.is_void[lease]);
    safe_until_ns[lease] = now_ns + ttl_ns;
}

static void act(void)
{
    int64_t lease = 1 + (int64_t)model_random(MODEL_LEASES);
    uint64_t choice = model_random(100);
    if (choice < 78)
        change_keys();
    else if (choice < 87)
        give_order(kv_encode_order(KV_GRANT, lease, (1 + model_random(20)) * SECOND));
    else if (choice < 89)
        give_order(kv_encode_order(KV_REVOKE, lease, 0));
    else if (choice < 95)
        renew(lease);
    else if (choice < 98)
        lead();
    else if (settings.history_bytes == 0 || model_random(8) == 0)
        give_order(kv_encode_order(KV_COMPACT, kv_revision(kv) + 1 - (int64_t)model_random(9), 0));
}

static void take_restored(void)
{
    struct kv *restored = restore_store(&settings, saved, 1 + model_random(300));
    require(restored);
    for (size_t i = frozen_at; i < command_count; i++)
        require(are_same(apply_input(restored, commands[i].input), commands[i].outcome));
    slice_budget = 1000;
    struct saved_bytes ours = save_store(kv);
    struct saved_bytes theirs = save_store(restored);
    require(ours.length == theirs.length && memcmp(ours.bytes, theirs.bytes, ours.length) == 0);
    free(ours.bytes);
    free(theirs.bytes);

    for (size_t i = 0; i < PROBES; i++)
        probe_stop(&probes[i]);
    slice_budget = 1;
    free_store(kv);
    kv = restored;
    restores++;
    lead();
}

static void tend_snapshot(void)
{
    if (snapshot == THAWED && model_random(40) == 0) {
        kv_freeze(kv);
        saved.length = 0;
        frozen_at = command_count;
        snapshot = SAVING;
    } else if (snapshot == SAVED || (snapshot == SAVING && model_random(300) == 0)) {
        kv_thaw(kv);
        if (snapshot == SAVED)
            take_restored();
        snapshot = THAWED;
    }
}

static void run_seed(uint64_t seed)
{
    model_seed(seed);
    settings = (struct kv_settings){.limit_bytes = GIB,
                                    .history_bytes = seed % 2 * (1 + model_random(8 * KIB)),
                                    .max_producers = 3,
                                    .page_bytes = model_random(2) * 200,
                                    .seed = seed};
    kv = kv_new(&settings);
    model = (struct model){.states[0].revision = 1};
    command_count = era = 0;
    snapshot = THAWED;
    lead();
    for (int i = 0; i < COMMANDS; i++) {
        now_ns += model_random(400) * MILLISECOND;
        for (struct kv_order duty; kv_take_duty(kv, now_ns, &duty); interleave(false))
            give_order(duty);
        require(kv_is_ready(kv));
        act();
        interleave(false);
        tend_snapshot();
    }
    for (size_t i = 0; i < PROBES; i++)
        probe_stop(&probes[i]);
    while (command_count > 0)
        free((void *)commands[--command_count].input.bytes);
    free_store(kv);
}

/* With BATON_KV_SEEDS set, it runs so many seeds in place of each. */
START_TEST(the_store_agrees_with_a_naive_one)
{
    const char *text = getenv("BATON_KV_SEEDS");
    uint64_t count = text ? strtoull(text, NULL, 10) : 1;
    for (uint64_t i = 0; i < count; i++)
        run_seed(i * SEEDS + (uint64_t)_i);
    ck_assert_uint_gt(restores, 0);
    for (int kind = KV_QUERY_RANGE; kind <= KV_QUERY_SUMMARY; kind++)
        ck_assert_uint_gt(probes_answered[kind], 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("kv_model");
    tcase_add_loop_test(cases, the_store_agrees_with_a_naive_one, 0, SEEDS);
    return run_cases("kv_model", cases);
}
