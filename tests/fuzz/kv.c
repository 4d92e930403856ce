/*
 * What the key store reads from clients and from the log: commands, queries and snapshots. An
 * input is a series of steps, each a kind, a length of two bytes, and so many bytes. Whatever they
 * do, the store's snapshot must restore to a store with the same snapshot.
 *
 * Sources: kv/answer.c kv/change.c kv/compact.c kv/events.c kv/expiry.c kv/holder.c kv/keys.c
 * Sources: kv/lead.c kv/leases.c kv/outcomes.c kv/overlap.c kv/path.c kv/plan.c kv/restore.c
 * Sources: kv/save.c kv/search.c kv/store.c kv/watch.c common/wire/kv_encode.c
 * Runs: 5000
 */
#include <stdlib.h>

#include "common/wire/kv_encode.h"
#include "kv/store.h"
#include "tests/fuzz/support/fuzz.h"

#define HEAD_BYTES 3
#define MAX_SAVED_BYTES (256 * KIB)

enum step {
    COMMAND,
    QUERY,
    SNAPSHOT,
    LEAD, /* and do the duties, a second later */
    STEPS,
};

struct run {
    struct kv *kv;
    uint64_t now_ns;
    uint64_t position;
};

static const struct kv_settings settings = {.limit_bytes = 4 * KIB, .max_producers = 2};

static void free_store(struct kv *kv)
{
    fuzz_require(kv_free(kv, &(uint64_t){UINT64_MAX}));
}

static struct kv_outcome apply(struct run *run, const void *bytes, size_t length, uint8_t tag)
{
    struct kv_outcome outcome;
    kv_begin(run->kv, &(struct kv_input){bytes, length, ++run->position, tag & 3, tag >> 2});
    while (!kv_apply(run->kv, run->now_ns, &(uint64_t){1}, &outcome))
        continue;
    kv_tidy(run->kv, run->now_ns, &(uint64_t){4});
    return outcome;
}

static void command(struct run *run, const uint8_t *bytes, size_t length, uint8_t tag)
{
    uint64_t before = kv_summarise(run->kv).bytes;
    bool is_checked = kv_check(bytes, length) == KV_OK;
    apply(run, bytes, length, tag);
    fuzz_require(!is_checked ||
                 kv_summarise(run->kv).bytes <= before + kv_cost(bytes, length, KV_MAX_DATA_BYTES));
}

static void query(struct run *run, const uint8_t *bytes, size_t length)
{
    struct kv_search *search = kv_search_new(slice_of(bytes, length));
    while (kv_search_run(run->kv, search, run->now_ns, &(uint64_t){1}) == KV_SEARCHING)
        continue;
    struct slice answer = kv_search_answer(search);
    uint16_t kind = length >= sizeof kind ? *(const uint16_t *)bytes : 0;
    fuzz_require(kv_answer_is_whole(answer.part[0], answer.length[0], kind));
    kv_search_free(search);
}

static bool restore(struct run *run, const uint8_t *bytes, size_t length)
{
    struct kv *kv = kv_new(&settings);
    size_t half = length / 2;
    bool is_good = kv_restore(kv, bytes, half, run->now_ns) &&
                   kv_restore(kv, bytes + half, length - half, run->now_ns) &&
                   kv_end_restore(kv, run->now_ns);
    free_store(is_good ? run->kv : kv);
    if (is_good)
        run->kv = kv;
    return is_good;
}

/* Gives the length, or zero if there is no room. */
static size_t save(struct kv *kv, uint8_t *bytes)
{
    size_t length = 0;
    kv_freeze(kv);
    bool is_whole = kv_save(kv, bytes, MAX_SAVED_BYTES, &length, &(uint64_t){UINT64_MAX});
    kv_thaw(kv);
    return is_whole ? length : 0;
}

static void lead(struct run *run, uint64_t era)
{
    run->now_ns += SECOND;
    kv_begin_leading(run->kv, (struct kv_term){.era = era}, run->now_ns);
    for (struct kv_order duty; kv_take_duty(run->kv, run->now_ns, &duty);)
        apply(run, &duty, sizeof duty, 0);
    fuzz_require(kv_is_ready(run->kv));
}

/* The kind's upper bits are a producer and a sequence, or an era. */
static void take_step(struct run *run, uint8_t kind, const uint8_t *data, size_t length)
{
    uint8_t *bytes = malloc(max_u64(length, 1)); /* aligned, and with nothing behind it */
    fuzz_require(bytes);
    memcpy(bytes, data, length);
    if (kind % STEPS == COMMAND)
        command(run, bytes, length, kind / STEPS);
    else if (kind % STEPS == QUERY)
        query(run, bytes, length);
    else if (kind % STEPS == SNAPSHOT)
        restore(run, bytes, length);
    else
        lead(run, kind / STEPS);
    free(bytes);
}

static struct run take_steps(const uint8_t *data, size_t size)
{
    struct run run = {.kv = kv_new(&settings)};
    for (size_t at = 0; at + HEAD_BYTES <= size;) {
        size_t length = min_u64(data[at + 1] | data[at + 2] << 8, size - at - HEAD_BYTES);
        take_step(&run, data[at], data + at + HEAD_BYTES, length);
        at += HEAD_BYTES + length;
    }
    return run;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t first[MAX_SAVED_BYTES];
    static uint8_t second[MAX_SAVED_BYTES];
    struct run run = take_steps(data, size);
    size_t length = save(run.kv, first);
    if (length > 0) {
        fuzz_require(restore(&run, first, length));
        fuzz_require(save(run.kv, second) == length && memcmp(first, second, length) == 0);
    }
    free_store(run.kv);
    return 0;
}

struct seed {
    uint8_t bytes[4 * KIB];
    size_t length;
};

static void add_step(struct seed *seed, uint8_t kind, const void *bytes, size_t length)
{
    fuzz_require(seed->length + HEAD_BYTES + length <= sizeof seed->bytes);
    uint8_t head[HEAD_BYTES] = {kind, (uint8_t)length, (uint8_t)(length >> 8)};
    memcpy(seed->bytes + seed->length, head, HEAD_BYTES);
    memcpy(seed->bytes + seed->length + HEAD_BYTES, bytes, length);
    seed->length += HEAD_BYTES + length;
    fuzz_seed(seed->bytes, seed->length);
}

static void add_order(struct seed *seed, enum kv_command_kind kind, int64_t number)
{
    struct kv_order order = kv_encode_order(kind, number, SECOND);
    add_step(seed, COMMAND, &order, sizeof order);
}

/* Each kind of command and query, and then again on a snapshot of what they left. */
void fuzz_seeds(void)
{
    static uint8_t saved[MAX_SAVED_BYTES];
    const struct kv_bounds lock = {{"l", 1}, {"m", 1}};
    uint64_t change_room[64];
    struct kv_encoder change = kv_encode_change(change_room, sizeof change_room);
    kv_encode_txn(&change, 1, 2, 2);
    kv_encode_compare(&change, lock, KV_VERSION, KV_EQUAL, 0, KV_NO_SPAN);
    kv_encode_put(&change, (struct kv_span){"l/a", 3}, lock.key, 1, 0);
    kv_encode_put(&change, (struct kv_span){"l/b", 3}, KV_NO_SPAN, 0, 0);
    kv_encode_range(&change, lock, 0);
    kv_encode_delete(&change, lock);
    struct kv_bounds txn = {
        {change.bytes + sizeof(struct kv_command), change.length - sizeof(struct kv_command)}};

    struct seed seed = {0};
    for (int round = 0; round < 2; round++) {
        add_order(&seed, KV_GRANT, 1);
        for (int i = 0; i < 3; i++)
            add_step(&seed, COMMAND + STEPS * (1 + 4 * (3 * round + i)), change.bytes,
                     change.length);
        add_order(&seed, KV_COMPACT, 3);
        for (int kind = KV_QUERY_RANGE; kind <= KV_QUERY_SUMMARY; kind++) {
            uint64_t room[64];
            struct kv_encoder query = kv_encoder_of(room, sizeof room);
            kv_encode_query(&query, (struct kv_query){.kind = kind, .revision = 3, .number = 1},
                            kind == KV_QUERY_PATH ? txn : lock);
            add_step(&seed, QUERY, room, query.length);
        }
        add_step(&seed, LEAD + STEPS * round, "", 0);
        struct run run = take_steps(seed.bytes, seed.length);
        seed.length = 0;
        add_step(&seed, SNAPSHOT, saved, save(run.kv, saved));
        free_store(run.kv);
    }
}
