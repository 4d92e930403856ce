/* What the model's few small keys cannot show: limits, long work, history and exactly once. */
#include <stdio.h>
#include <stdlib.h>

#include "kv/outcomes.h"
#include "tests/unit/kv_support.h"

#define CODE(outcome) ((outcome).verdict.code)

static const struct kv_settings settings = {.limit_bytes = MIB, .max_producers = 3};
static const char filler[KV_MAX_DATA_BYTES + 1];
static struct kv *kv;
static uint64_t position;
static uint8_t user; /* of what send() sends */

static void setup(void)
{
    user = 0;
    kv = kv_new(&settings);
    kv_begin_leading(kv, (struct kv_term){0}, now_ns);
}

static void teardown(void)
{
    free_store(kv);
}

static struct kv_span filled(size_t length)
{
    return (struct kv_span){filler, length};
}

static const char *numbered(int number)
{
    static char name[16];
    snprintf(name, sizeof name, "k%06d", number);
    return name;
}

static void put_filled(const char *key, size_t length, uint8_t flags)
{
    struct kv_encoder *change = new_change();
    kv_encode_put(change, span_of(key), filled(length), 0, flags);
    require(CODE(apply_change(kv, change)) == KV_OK);
}

static enum kv_code compact(int64_t revision)
{
    return CODE(apply_order(kv, kv_encode_order(KV_COMPACT, revision, 0)));
}

static const struct kv_answer *query(enum kv_query_kind kind, int64_t revision, uint16_t flags)
{
    return ask(kv, (struct kv_query){.kind = kind, .flags = flags, .revision = revision},
               bounds_of("a", "z"));
}

static void expect_check(const struct kv_encoder *change, enum kv_code code)
{
    ck_assert_int_eq(kv_check(change->bytes, change->length), code);
    ck_assert_int_eq(CODE(apply_change(kv, change)), code);
}

static struct kv_encoder *put_of(size_t key_length, size_t value_length, uint8_t flags)
{
    struct kv_encoder *change = new_change();
    kv_encode_put(change, filled(key_length), filled(value_length), 0, flags);
    return change;
}

START_TEST(a_put_is_checked_at_each_limit)
{
    expect_check(put_of(0, 1, 0), KV_EMPTY_KEY);
    expect_check(put_of(KV_MAX_KEY_BYTES, 0, 0), KV_OK);
    expect_check(put_of(KV_MAX_KEY_BYTES + 1, 0, 0), KV_TOO_LARGE);
    expect_check(put_of(1, KV_MAX_DATA_BYTES - 1, 0), KV_OK);
    expect_check(put_of(1, KV_MAX_DATA_BYTES, 0), KV_TOO_LARGE);
    expect_check(put_of(1, 1, KV_KEEP_VALUE), KV_MALFORMED);
    for (struct kv_encoder *change = put_of(3, 9, 0); change->length-- > 0;)
        expect_check(change, KV_MALFORMED);
    kv = restart_store(kv, &settings);
    ck_assert_uint_eq(kv_summarise(kv).keys, 2);
}
END_TEST

static struct kv_encoder *nested(int depth)
{
    struct kv_encoder *change = new_change();
    while (depth-- > 0)
        kv_encode_txn(change, 0, 1, 0);
    kv_encode_put(change, span_of("a"), KV_NO_SPAN, 0, 0);
    return change;
}

/* Of so many ops in all: transactions of puts, and at the end a delete of one key. */
static struct kv_encoder *wide(int ops, int deleted)
{
    struct kv_encoder *change = new_change();
    int left = ops - 2;
    kv_encode_txn(change, 0, (left + 127) / 128 + 1, 0);
    for (int key = 0; left > 0; left -= 128) {
        int puts = (int)min_u64(left, 128) - 1;
        kv_encode_txn(change, 0, puts, 0);
        while (puts-- > 0)
            kv_encode_put(change, span_of(numbered(key++)), KV_NO_SPAN, 0, 0);
    }
    kv_encode_delete(change, bounds_of(numbered(deleted), NULL));
    return change;
}

START_TEST(a_transaction_is_checked_at_each_limit)
{
    expect_check(nested(KV_MAX_DEPTH), KV_OK);
    expect_check(nested(KV_MAX_DEPTH + 1), KV_TOO_MANY_OPS);
    expect_check(wide(KV_MAX_OPS, 5000), KV_OK);
    expect_check(wide(KV_MAX_OPS + 1, 5000), KV_TOO_MANY_OPS);
    for (int key = 0; key < 1000; key += 63)
        expect_check(wide(KV_MAX_OPS, key), KV_DUPLICATE_KEY);
    struct kv_encoder *change = new_change();
    kv_encode_txn(change, 0, 0, KV_MAX_BRANCH_OPS + 1);
    expect_check(change, KV_TOO_MANY_OPS);
}
END_TEST

static enum kv_code check_order(enum kv_command_kind kind, int64_t number, uint64_t amount)
{
    struct kv_order order = kv_encode_order(kind, number, amount);
    return kv_check((const uint8_t *)&order, sizeof order);
}

START_TEST(a_client_gives_no_bad_grant_and_no_duty)
{
    ck_assert_int_eq(check_order(KV_GRANT, 1, KV_MIN_TTL_NS), KV_OK);
    ck_assert_int_eq(check_order(KV_GRANT, -1, 36500 * (86400 * SECOND)), KV_OK);
    ck_assert_int_eq(check_order(KV_GRANT, 1, KV_MIN_TTL_NS - 1), KV_BAD_TTL);
    ck_assert_int_eq(check_order(KV_GRANT, 1, 36501 * (86400 * SECOND)), KV_BAD_TTL);
    ck_assert_int_eq(check_order(KV_GRANT, 0, SECOND), KV_MALFORMED);
    for (int kind = KV_REVOKE + 1; kind <= KV_JUMP + 1; kind++)
        ck_assert_int_eq(check_order(kind, 1, 1), KV_MALFORMED);
}
END_TEST

START_TEST(a_bad_query_is_answered_with_its_code)
{
    struct kv_query range = {.kind = KV_QUERY_RANGE};
    ck_assert_int_eq(ask(kv, range, bounds_of("", NULL))->code, KV_EMPTY_KEY);
    ck_assert_int_eq(ask(kv, range, (struct kv_bounds){filled(MIB)})->code, KV_TOO_LARGE);
    ck_assert_int_eq(query(KV_QUERY_RANGE, -1, 0)->code, KV_MALFORMED);
    ck_assert_int_eq(query(KV_QUERY_PATH, 0, 0)->code, KV_MALFORMED);
    ck_assert_int_eq(query(KV_QUERY_SUMMARY + 1, 0, 0)->code, KV_MALFORMED);
    struct kv_search *search = kv_search_new(slice_of(&range, sizeof range - 1));
    ck_assert_int_eq(run_search(kv, search)->code, KV_MALFORMED);
    kv_search_free(search);
}
END_TEST

START_TEST(a_watch_can_start_at_the_compacted_revision)
{
    apply_put(kv, "a", "1", 0);
    apply_delete(kv, "a", NULL);
    apply_put(kv, "a", "2", 0);
    apply_put(kv, "a", "3", 0);
    ck_assert_int_eq(compact(3), KV_OK);
    tidy_store(kv);
    kv = _i ? restart_store(kv, &settings) : kv;
    ck_assert_str_eq(items_text(query(KV_QUERY_WATCH, 3, KV_PREVIOUS)), "-a@3 a=2@4 (a=2@4) a=3@5");
    ck_assert_int_eq(query(KV_QUERY_WATCH, 2, 0)->code, KV_COMPACTED);
}
END_TEST

START_TEST(a_change_too_large_for_its_previous_item_comes_in_the_next_answer)
{
    put_filled("a", MIB, 0);
    put_filled("a", MIB + 1, 0);
    const struct kv_answer *answer = query(KV_QUERY_WATCH, 3, KV_PREVIOUS);
    const struct kv_item *item = (const void *)(answer + 1);
    ck_assert(answer->count == 1 && answer->flags == KV_MORE && item->flags == KV_IS_PREVIOUS);
    struct kv_query next = {KV_QUERY_WATCH, KV_PREVIOUS, .revision = 3, .step = answer->step};
    answer = ask(kv, next, bounds_of("a", NULL));
    item = (const void *)(answer + 1);
    ck_assert(answer->count == 1 && answer->revision == 4 && item->value_length == MIB + 1);
}
END_TEST

START_TEST(long_work_comes_in_slices)
{
    slice_budget = 100;
    apply_order(kv, kv_encode_order(KV_GRANT, 1, SECOND));
    for (int i = 0; i < 6000; i++)
        apply_put(kv, numbered(i), "", i % 2);
    ck_assert_uint_eq(query(KV_QUERY_RANGE, 0, KV_COUNT_ONLY)->total, 6000);
    ck_assert_uint_ge(slices, 60);
    struct kv_encoder *change = new_change();
    kv_encode_txn(change, 1, 0, 0);
    kv_encode_compare(change, bounds_of("a", "z"), KV_VERSION, KV_EQUAL, 1, KV_NO_SPAN);
    ck_assert(apply_change(kv, change).verdict.flags == KV_SUCCEEDED && slices >= 60);
    ck_assert(apply_order(kv, kv_encode_order(KV_REVOKE, 1, 0)).amount == 3000 && slices >= 30);
    ck_assert(apply_delete(kv, "a", "z").amount == 3000 && slices >= 30);
    ck_assert(query(KV_QUERY_RANGE, 0, 0)->count == 0 && slices == 1);
    ck_assert(compact(6003) == KV_OK && slices >= 120);
    ck_assert_uint_eq(kv_summarise(kv).bytes, 0);
    ck_assert_uint_eq(kv_tidy(kv, now_ns, &(uint64_t){6000}), now_ns);
    tidy_store(kv);
    ck_assert_uint_eq(query(KV_QUERY_WATCH, 6003, 0)->count, 3000);
}
END_TEST

START_TEST(a_hot_key_is_quickly_read_in_the_past)
{
    for (int revision = 2; revision < 9000; revision++) {
        apply_put(kv, "a", "", 0);
        if (revision == 1500) {
            compact(1100);
            tidy_store(kv);
        }
    }
    ck_assert_uint_eq(query(KV_QUERY_WATCH, 8000, 0)->count, 1000);
    slice_budget = 140;
    for (int64_t revision = 1100; revision < 9000; revision += 7) {
        struct kv_search *search = start_search(
            (struct kv_query){.kind = KV_QUERY_RANGE, .revision = revision}, bounds_of("a", NULL));
        uint64_t budget = slice_budget;
        require(kv_search_run(kv, search, now_ns, &budget) == KV_ANSWERED && budget > 0);
        require(((const struct kv_item *)(answer_of(search) + 1))->modified == revision);
        kv_search_free(search);
    }
}
END_TEST

START_TEST(history_is_bounded_and_deletes_make_room)
{
    for (int i = 0; i < 2000; i++) {
        put_filled(numbered(i < 1000 ? 0 : i), 900, 0);
        do_duties(kv);
        struct kv_summary summary = kv_summarise(kv);
        require(summary.bytes - summary.live_bytes <= MIB / 4 && summary.bytes <= MIB);
        require(i != 999 || summary.bytes > MIB / 5);
    }
    struct kv_order grant = {{KV_GRANT, KV_STORE_IS_FULL}, {1, SECOND}};
    ck_assert_int_eq(CODE(apply_order(kv, grant)), KV_FULL);
    uint64_t full_bytes = kv_summarise(kv).live_bytes;
    struct kv_encoder *change = new_change();
    kv_encode_delete(change, bounds_of("k001900", "z"));
    ((struct kv_command *)change->bytes)->flags = KV_STORE_IS_FULL;
    ck_assert_uint_eq(apply_change(kv, change).amount, 100);
    do_duties(kv);
    ck_assert_uint_lt(kv_summarise(kv).bytes, full_bytes - 40 * KIB);
}
END_TEST

START_TEST(a_client_that_compacts_has_the_history_for_an_hour)
{
    put_filled("a", MIB / 3, 0);
    put_filled("a", MIB / 3, 0);
    struct kv_order duty;
    ck_assert(kv_take_duty(kv, now_ns, &duty) && kv_duty_due_ns(kv) == UINT64_MAX);
    compact(2);
    apply_order(kv, duty);
    kv = restart_store(kv, &settings);
    kv_begin_leading(kv, (struct kv_term){0}, now_ns);
    ck_assert_uint_eq(kv_duty_due_ns(kv), now_ns + 3600 * SECOND);
    ck_assert_int_eq(query(KV_QUERY_RANGE, 2, 0)->code, KV_OK);
    now_ns += 3600 * SECOND;
    ck_assert_uint_eq(do_duties(kv), 1);
    put_filled("a", MIB / 3, 0);
    ck_assert_uint_eq(do_duties(kv), 1);
}
END_TEST

START_TEST(details_outlast_a_compaction_for_a_while)
{
    apply_put(kv, "a", "old", 0);
    put_filled("a", 0, KV_WANTS_DETAILS);
    compact(3);
    now_ns += 4 * SECOND;
    ck_assert_uint_le(tidy_store(kv), now_ns + 2 * SECOND);
    ck_assert_int_eq(query(KV_QUERY_RANGE, 2, 0)->code, KV_COMPACTED);
    ck_assert_str_eq(items_text(query(KV_QUERY_RANGE, 2, KV_CONTINUES)), "a=old@2");
    now_ns += 6 * SECOND;
    ck_assert_uint_eq(tidy_store(kv), UINT64_MAX);
    ck_assert_int_eq(query(KV_QUERY_RANGE, 2, KV_CONTINUES)->code, KV_COMPACTED);
}
END_TEST

START_TEST(readers_keep_only_so_much_in_memory)
{
    for (int i = 0; i < 8; i++)
        put_filled("a", MIB, KV_WANTS_DETAILS);
    compact(9);
    tidy_store(kv);
    ck_assert_int_eq(query(KV_QUERY_RANGE, 5, KV_CONTINUES)->code, KV_COMPACTED);
    ck_assert_int_eq(query(KV_QUERY_RANGE, 6, KV_CONTINUES)->code, KV_OK);
}
END_TEST

/* A put, which fails if it names a lease. */
static struct kv_outcome send(uint64_t producer, uint64_t sequence, uint32_t unanswered,
                              uint64_t since, int64_t lease)
{
    struct kv_encoder *change = new_change();
    kv_encode_put(change, span_of("a"), KV_NO_SPAN, lease, 0);
    *(struct kv_command *)change->bytes =
        (struct kv_command){KV_CHANGE, 0, user, unanswered, since};
    return apply_input(
        kv, (struct kv_input){change->bytes, change->length, ++position, producer, sequence});
}

START_TEST(a_repeated_command_gets_its_first_outcome)
{
    for (uint32_t i = 0; i < 100; i++)
        send(7, 1 + i, i, 0, i == 50);
    apply_order(kv, kv_encode_order(KV_GRANT, 1, SECOND));
    kv = _i ? restart_store(kv, &settings) : kv;
    for (uint32_t i = 0; i < 100; i++) {
        struct kv_outcome outcome = send(7, 1 + i, i, 0, i == 50);
        require(outcome.fate == KV_DONE && CODE(outcome) == (i == 50 ? KV_NO_LEASE : KV_OK));
        require(outcome.revision == 1 + i + (i < 50));
    }
    ck_assert_int_eq(kv_revision(kv), 100);
}
END_TEST

START_TEST(a_command_waits_for_those_before_it)
{
    ck_assert_int_eq(send(7, 2, 1, 0, 0).fate, KV_OUT_OF_ORDER);
    ck_assert_int_eq(send(7, 1, 0, 0, 0).revision, 2);
    ck_assert_int_eq(send(7, 3, 1, 0, 0).fate, KV_OUT_OF_ORDER);
    ck_assert_int_eq(send(7, 3, 0, 0, 0).revision, 3);
    ck_assert_int_eq(send(7, 2, 0, 0, 0).fate, KV_FORGOTTEN);
    ck_assert_int_eq(kv_revision(kv), 3);
}
END_TEST

START_TEST(the_idlest_producer_is_forgotten_and_told_so)
{
    static const uint64_t producers[] = {1, 2, 3, 1, 4};
    for (uint64_t i = 0; i < 5; i++) {
        send(producers[i], i, 0, 0, 0);
        kv = _i ? restart_store(kv, &settings) : kv;
    }
    ck_assert_int_eq(send(1, 3, 0, 0, 0).revision, 5);
    ck_assert_int_eq(send(2, 1, 0, 1, 0).fate, KV_FORGOTTEN);
    ck_assert_int_eq(kv_revision(kv), 6);
    ck_assert_int_eq(send(2, 2, 0, 2, 0).revision, 7);
}
END_TEST

START_TEST(outcomes_are_bounded_but_each_latest_is_kept)
{
    for (uint32_t i = 0; i < 10; i++)
        send(1, i, i, 0, i % 2);
    for (uint32_t i = 0; i < MAX_OLDER_RUNS + 3; i++)
        send(2, i, i, 0, i % 2);
    kv = restart_store(kv, &settings);
    ck_assert_int_eq(send(1, 8, 0, 0, 0).fate, KV_FORGOTTEN);
    ck_assert_int_eq(send(1, 9, 0, 0, 0).fate, KV_DONE);
    ck_assert_int_eq(send(2, 1, 0, 0, 0).fate, KV_FORGOTTEN);
    ck_assert_int_eq(send(2, 2, 0, 0, 0).revision, 8);
}
END_TEST

static struct kv_outcome send_as(uint8_t sender, uint64_t producer, uint64_t sequence,
                                 uint64_t since)
{
    user = sender;
    return send(producer, sequence, 0, since, 0);
}

/* The first producer is another user's, an admin's, or one that the hog shares with another. */
START_TEST(a_hog_forgets_its_own_producers_and_none_passes_for_new)
{
    static const uint8_t first_users[][2] = {{1, 1}, {0, 0}, {255, 1}};
    send_as(first_users[_i / 2][0], 1, 1, 0);
    send_as(first_users[_i / 2][1], 1, 2, 0);
    for (uint64_t producer = 10; producer < 20; producer++) {
        ck_assert_int_eq(send_as(255, producer, 1, position).fate, KV_DONE);
        kv = _i % 2 ? restart_store(kv, &settings) : kv;
    }
    uint64_t end = position;
    ck_assert_int_eq(send_as(1, 1, 2, 0).revision, 3);
    /* Only the hog is held to the date of its producer that would go next. */
    ck_assert_int_eq(send_as(255, 20, 1, end - 2).fate, KV_FORGOTTEN);
    ck_assert_int_eq(send_as(1, 2, 1, end - 2).fate, KV_DONE);
    ck_assert_int_eq(send_as(1, 17, 1, end - 3).fate, KV_FORGOTTEN);
}
END_TEST

START_TEST(a_hog_takes_no_outcome_from_another)
{
    user = 1;
    for (uint32_t i = 0; i < 10; i++)
        send(1, i, i, 0, i % 2);
    user = 2;
    for (uint32_t i = 0; i < MAX_OLDER_RUNS + 3; i++) {
        send(2, i, i, 0, i % 2);
        kv = i == MAX_OLDER_RUNS - 5 ? restart_store(kv, &settings) : kv;
    }
    ck_assert_int_eq(send(2, 10, 0, 0, 0).fate, KV_FORGOTTEN);
    ck_assert_int_eq(send(2, 11, 0, 0, 0).fate, KV_DONE);
    ck_assert_int_eq(send(1, 0, 0, 0, 0).revision, 2);
}
END_TEST

START_TEST(a_snapshot_of_format_1_keeps_its_producers)
{
    /* clang-format off */
    uint64_t words[] = {
        0x4000000001, 0x1564b5442, 0, 0, 0, 0, 1, 0, 0, /* the start */
        0x3000000002, 7, 1, 4, 3, 0, 0x3000000000001,   /* a producer with one run */
        0x1800000005, 9, 0, 0,                          /* the end */
    };
    /* clang-format on */
    free_store(kv);
    kv = restore_store(&settings, (struct saved_bytes){(uint8_t *)words, sizeof words}, 64);
    ck_assert_ptr_nonnull(kv);
    ck_assert_int_eq(send(7, 4, 0, 0, 0).revision, 3);
}
END_TEST

START_TEST(a_snapshot_that_is_cut_or_damaged_does_no_harm)
{
    apply_order(kv, kv_encode_order(KV_GRANT, 1, SECOND));
    apply_put(kv, "b", "base", 1);
    send(7, 1, 0, 0, 1);
    compact(3);
    apply_delete(kv, "a", NULL);
    struct saved_bytes saved = save_store(kv);
    for (size_t i = 0; i < saved.length; i++) {
        require(!restore_store(&settings, (struct saved_bytes){saved.bytes, i}, 64));
        for (unsigned bit = 1; bit < 256; bit *= 2) {
            saved.bytes[i] ^= bit;
            struct kv *damaged = restore_store(&settings, saved, 64);
            require(i >= 16 || !damaged);
            if (damaged) {
                apply_delete(damaged, "a", "z");
                free_store(restart_store(damaged, &settings));
            }
            saved.bytes[i] ^= bit;
        }
    }
    free(saved.bytes);
}
END_TEST

/* A store that seemed far smaller than its snapshot would be saved again without end. */
START_TEST(the_size_of_a_snapshot_is_foreseen_after_a_large_delete)
{
    char key[1000];
    for (int i = 0; i < 100; i++) {
        (void)snprintf(key, sizeof key, "k%0900d", i);
        apply_put(kv, key, "", 0);
    }
    compact(apply_delete(kv, "k", "l").revision);
    ck_assert_uint_eq(kv_summarise(kv).bytes, 0);
    struct saved_bytes saved = save_store(kv);
    ck_assert_uint_le(saved.length, kv_state_bytes(kv));
    kv = restart_store(kv, &settings);
    ck_assert_uint_le(saved.length, kv_state_bytes(kv));
    free(saved.bytes);
}
END_TEST

/* Logs on disk depend on these bytes, and on what the commands that made them do. */
START_TEST(the_snapshot_format_stays_as_it_is)
{
    apply_order(kv, kv_encode_order(KV_GRANT, 9, SECOND));
    apply_put(kv, "basebase", "", 9);
    user = 5;
    send(7, 4, 0, 0, 0);
    compact(3);
    struct saved_bytes saved = save_store(kv);
    /* clang-format off */
    static const uint64_t words[] = {
        0x4000000001, 0x2564b5442, 3, 0, 0, 0, 1, 0, 1,   /* the start */
        0x3800000002, 7, 1, 5, 4, 3, 0, 0x3000000000001,     /* a producer with one run */
        0x2800000003, 9, SECOND, 1, 0, 0,                 /* a lease */
        0x3000000004, 2, 2, 1, 9, 8, 0x6573616265736162,  /* a version from before */
        0x2900000004, 3, 3, 1, 0, 1,                      /* an event, and then its key */
    };
    static const uint64_t end[] = {0x1800000005, 3, 2, 2 * 128 + 9};
    /* clang-format on */
    ck_assert_uint_eq(saved.length, sizeof words + 1 + sizeof end);
    ck_assert_mem_eq(saved.bytes, words, sizeof words);
    ck_assert_mem_eq(saved.bytes + sizeof words + 1, end, sizeof end);
    free(saved.bytes);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("kv_store");
    tcase_add_checked_fixture(cases, setup, teardown);
    tcase_add_test(cases, a_put_is_checked_at_each_limit);
    tcase_add_test(cases, a_transaction_is_checked_at_each_limit);
    tcase_add_test(cases, a_client_gives_no_bad_grant_and_no_duty);
    tcase_add_test(cases, a_bad_query_is_answered_with_its_code);
    tcase_add_loop_test(cases, a_watch_can_start_at_the_compacted_revision, 0, 2);
    tcase_add_test(cases, a_change_too_large_for_its_previous_item_comes_in_the_next_answer);
    tcase_add_test(cases, long_work_comes_in_slices);
    tcase_add_test(cases, a_hot_key_is_quickly_read_in_the_past);
    tcase_add_test(cases, history_is_bounded_and_deletes_make_room);
    tcase_add_test(cases, a_client_that_compacts_has_the_history_for_an_hour);
    tcase_add_test(cases, details_outlast_a_compaction_for_a_while);
    tcase_add_test(cases, readers_keep_only_so_much_in_memory);
    tcase_add_loop_test(cases, a_repeated_command_gets_its_first_outcome, 0, 2);
    tcase_add_test(cases, a_command_waits_for_those_before_it);
    tcase_add_loop_test(cases, the_idlest_producer_is_forgotten_and_told_so, 0, 2);
    tcase_add_test(cases, outcomes_are_bounded_but_each_latest_is_kept);
    tcase_add_loop_test(cases, a_hog_forgets_its_own_producers_and_none_passes_for_new, 0, 6);
    tcase_add_test(cases, a_hog_takes_no_outcome_from_another);
    tcase_add_test(cases, a_snapshot_of_format_1_keeps_its_producers);
    tcase_add_test(cases, a_snapshot_that_is_cut_or_damaged_does_no_harm);
    tcase_add_test(cases, the_size_of_a_snapshot_is_foreseen_after_a_large_delete);
    tcase_add_test(cases, the_snapshot_format_stays_as_it_is);
    return run_cases("kv_store", cases);
}
