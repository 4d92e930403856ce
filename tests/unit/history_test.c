/* The history: epochs and trims through cuts, and its checkpoint. */
#include <stdlib.h>

#include "tests/unit/core_support.h"

static struct history history;
static struct history decoded;

static struct log_point point(uint64_t position)
{
    return (struct log_point){position, position / 100, ~position};
}

static void start_epoch(uint64_t epoch, uint64_t position)
{
    struct record record = {.kind = RECORD_EPOCH_START, .epoch = epoch};
    history_apply(&history, point(position), &record, slice_of(NULL, 0));
}

/* Gives the position after the record. The payload is split, as the ring's end can split it. */
static uint64_t trim(uint64_t oldest_index, uint64_t position)
{
    struct record record = {.kind = RECORD_TRIM, .length = sizeof oldest_index};
    const uint8_t *bytes = (const uint8_t *)&oldest_index;
    history_apply(&history, point(position), &record, (struct slice){{bytes, bytes + 1}, {1, 7}});
    return position + record_size(record.length);
}

static void setup(void)
{
    history_restart(&history, CLUSTER_ID, (struct span){0}, 0);
    start_epoch(0x10, 0);
    start_epoch(0x21, 1000);
    start_epoch(0x42, 2000);
}

static void teardown(void)
{
    history_free(&history);
    history_free(&decoded);
}

START_TEST(a_boundary_belongs_to_the_epoch_that_ends_there)
{
    ck_assert_uint_eq(history_span_before(&history, 0).epoch, 0);
    ck_assert_uint_eq(history_span_before(&history, 1000).epoch, 0x10);
    ck_assert_uint_eq(history_span_before(&history, 1048).epoch, 0x21);
    ck_assert_uint_eq(history_span_before(&history, 1048).start.chain, point(1000).chain);
    ck_assert_uint_eq(history_span_before(&history, UINT64_MAX).epoch, 0x42);
}
END_TEST

START_TEST(spans_are_counted_through_an_epoch)
{
    ck_assert_uint_eq(history_count_through(&history, 0x0f), 0);
    ck_assert_uint_eq(history_count_through(&history, 0x21), 2);
    ck_assert_uint_eq(history_count_through(&history, 0x30), 2);
    ck_assert_uint_eq(history_count_through(&history, 0x50), 3);
}
END_TEST

START_TEST(other_records_change_nothing)
{
    uint64_t changes = history.changes;
    uint64_t index = 9;
    struct record record = {.kind = RECORD_ENTRY, .epoch = 0x42, .length = sizeof index};
    history_apply(&history, point(3000), &record, slice_of(&index, sizeof index));
    record.kind = 99;
    history_apply(&history, point(3000), &record, slice_of(&index, sizeof index));
    record.kind = RECORD_TRIM;
    history_apply(&history, point(3000), &record, slice_of(&index, 4));
    ck_assert_uint_eq(history.changes, changes);
    ck_assert_uint_eq(history_oldest_index(&history, UINT64_MAX), 1);
}
END_TEST

START_TEST(a_cut_drops_the_epochs_that_start_from_there)
{
    history_cut(&history, 2048);
    ck_assert_uint_eq(history_last_epoch(&history), 0x42);
    uint64_t changes = history.changes;
    history_cut(&history, 2000);
    ck_assert_uint_eq(history_last_epoch(&history), 0x21);
    ck_assert_uint_gt(history.changes, changes);
    history_cut(&history, 0);
    ck_assert_uint_eq(history_last_epoch(&history), 0);
}
END_TEST

START_TEST(forgetting_keeps_the_span_before_the_first_record)
{
    history_forget(&history, 1000);
    ck_assert_uint_eq(history.count, 3);
    history_forget(&history, 1048);
    ck_assert_uint_eq(history.count, 2);
    ck_assert_uint_eq(history.spans[0].epoch, 0x21);
    history_forget(&history, UINT64_MAX);
    ck_assert_uint_eq(history.count, 1);
    ck_assert_uint_eq(history_last_epoch(&history), 0x42);
}
END_TEST

START_TEST(a_trim_acts_once_committed_and_never_goes_back)
{
    uint64_t end = trim(7, 3000);
    ck_assert_uint_eq(history_oldest_index(&history, end - 1), 1);
    ck_assert_uint_eq(history_oldest_index(&history, end), 7);
    end = trim(3, 4000);
    ck_assert_uint_eq(history_oldest_index(&history, 4000), 7);
    ck_assert_uint_eq(history_oldest_index(&history, end), 7);
}
END_TEST

START_TEST(a_cut_takes_back_only_the_trim_that_it_drops)
{
    trim(7, 3000);
    history_cut(&history, trim(20, 4000));
    ck_assert_uint_eq(history_oldest_index(&history, UINT64_MAX), 20);
    history_cut(&history, 4000);
    ck_assert_uint_eq(history_oldest_index(&history, UINT64_MAX), 7);
}
END_TEST

START_TEST(a_restart_begins_inside_an_epoch)
{
    trim(7, 3000);
    history_restart(&history, 99, (struct span){0x53, point(500)}, 4);
    ck_assert_uint_eq(history.cluster_id, 99);
    ck_assert_uint_eq(history.count, 1);
    ck_assert_uint_eq(history_last_epoch(&history), 0x53);
    ck_assert_uint_eq(history_oldest_index(&history, UINT64_MAX), 4);
}
END_TEST

START_TEST(a_checkpoint_keeps_many_epochs_and_a_trim_in_doubt)
{
    for (uint64_t i = 5; i < 300; i++)
        start_epoch(i << 4, 1000 * i);
    trim(7, 300000);
    uint64_t end = trim(20, 301000);
    struct log_point commit = point(301000);
    struct log_point found;
    size_t length;
    void *bytes = history_encode(&history, commit, &length);
    ck_assert(history_decode(&decoded, &found, bytes, length));
    free(bytes);

    assert_same(found, commit);
    ck_assert_uint_eq(decoded.cluster_id, CLUSTER_ID);
    ck_assert_uint_eq(decoded.count, 298);
    ck_assert_mem_eq(decoded.spans, history.spans, 298 * sizeof(struct span));
    ck_assert_uint_eq(history_oldest_index(&decoded, end - 1), 7);
    ck_assert_uint_eq(history_oldest_index(&decoded, end), 20);
}
END_TEST

START_TEST(the_checkpoint_encoding_is_fixed)
{
    history_restart(&history, 0xc1, (struct span){0x21, {48, 2, 0xaa}, 6, {9, 0x21, 48, 2, 1, 4}},
                    3);
    trim(5, 1000);
    struct configuration configuration = {.generation = 7, .version = 2, .members = 4, .voters = 4};
    configuration.seats[2] = (struct seat){.since = 1, .port = 9, .address = "abcdefgh"};
    membership_reset(&history.membership, &configuration);
    history.membership.end = 96;
#define LIST 7, 0x0004000400000002, 0x0800000900000001, 0x6867666564636261
    static const uint64_t words[] = {2 | (uint64_t)1 << 32,
                                     0xc1,
                                     900,
                                     8,
                                     0xbb,
                                     3,
                                     5,
                                     1056,
                                     1,
                                     1,
                                     0,
                                     0x21,
                                     48,
                                     2,
                                     0xaa,
                                     6,
                                     9,
                                     0x21,
                                     48,
                                     2,
                                     1,
                                     4,
                                     96,
                                     32 | (uint64_t)32 << 32,
                                     LIST,
                                     LIST};
    size_t length;
    void *bytes = history_encode(&history, (struct log_point){900, 8, 0xbb}, &length);
    ck_assert_uint_eq(length, sizeof words);
    ck_assert_mem_eq(bytes, words, sizeof words);
    free(bytes);
}
END_TEST

static void recover(uint64_t epoch, struct log_point at, uint64_t era)
{
    struct recovery_notice notice = {.era = era};
    struct record record = {.kind = RECORD_EPOCH_START, .epoch = epoch};
    history_apply(&history, at, &record, slice_of(&notice, sizeof notice));
}

START_TEST(an_entry_keeps_its_era_when_the_recovery_before_it_is_trimmed)
{
    history_restart(&history, 0xc1, (struct span){.epoch = 0x10}, 1);
    recover(0x20, (struct log_point){1000, 5, 0}, 7);
    recover(0x30, (struct log_point){2000, 9, 0}, 8);
    ck_assert(history_era_of(&history, 5) == 0 && history_era_of(&history, 6) == 7);
    history_forget(&history, 2200);
    ck_assert_uint_eq(history.count, 1);
    ck_assert(history_era_of(&history, 9) == 7 && history_era_of(&history, 10) == 8);
}
END_TEST

START_TEST(a_checkpoint_of_the_first_version_is_read)
{
    static const uint64_t words[] = {
        1 | (uint64_t)1 << 32,   0xc1, 900, 8, 0xbb, 3, 5, 1056, 0x21, 48, 2, 0xaa, 96,
        32 | (uint64_t)32 << 32, LIST, LIST};
    struct log_point commit;
    ck_assert(history_decode(&history, &commit, words, sizeof words));
    static const struct span expected = {.epoch = 0x21, .start = {48, 2, 0xaa}};
    ck_assert(history.count == 1 && commit.chain == 0xbb && history.proposal_end == 1056);
    assert_same(history.spans[0], expected);
    ck_assert_uint_eq(history.membership.latest.generation, 7);
    ck_assert_uint_eq(history_level(&history, commit.position), FIRST_LEVEL);
}
END_TEST

START_TEST(a_short_or_newer_checkpoint_is_refused)
{
    struct log_point commit;
    size_t length;
    uint8_t *bytes = history_encode(&history, point(0), &length);
    for (size_t shorter = 0; shorter < length; shorter++)
        ck_assert(!history_decode(&decoded, &commit, bytes, shorter));
    bytes[0]++;
    ck_assert(!history_decode(&decoded, &commit, bytes, length));
    bytes[0]--;
    bytes[7] = 0x08; /* a count whose size in bytes overflows 32 bits to the right one */
    ck_assert(!history_decode(&decoded, &commit, bytes, length));
    ck_assert_uint_eq(decoded.changes, 0);
    free(bytes);
}
END_TEST

START_TEST(every_change_makes_a_saved_copy_stale)
{
    uint64_t changes = history.changes;
    start_epoch(0x50, 3000);
    ck_assert_uint_gt(history.changes, changes);
    changes = history.changes;
    trim(7, 4000);
    ck_assert_uint_gt(history.changes, changes);
    changes = history.changes;
    history_forget(&history, 2500);
    ck_assert_uint_gt(history.changes, changes);
}
END_TEST

START_TEST(a_log_without_an_epoch_has_a_checkpoint_too)
{
    history_cut(&history, 0);
    struct log_point commit;
    size_t length;
    void *bytes = history_encode(&history, point(0), &length);
    ck_assert(history_decode(&decoded, &commit, bytes, length));
    ck_assert_uint_eq(decoded.count, 0);
    free(bytes);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("history");
    tcase_add_checked_fixture(cases, setup, teardown);
    tcase_add_test(cases, a_boundary_belongs_to_the_epoch_that_ends_there);
    tcase_add_test(cases, spans_are_counted_through_an_epoch);
    tcase_add_test(cases, other_records_change_nothing);
    tcase_add_test(cases, a_cut_drops_the_epochs_that_start_from_there);
    tcase_add_test(cases, forgetting_keeps_the_span_before_the_first_record);
    tcase_add_test(cases, a_trim_acts_once_committed_and_never_goes_back);
    tcase_add_test(cases, a_cut_takes_back_only_the_trim_that_it_drops);
    tcase_add_test(cases, a_restart_begins_inside_an_epoch);
    tcase_add_test(cases, a_checkpoint_keeps_many_epochs_and_a_trim_in_doubt);
    tcase_add_test(cases, the_checkpoint_encoding_is_fixed);
    tcase_add_test(cases, an_entry_keeps_its_era_when_the_recovery_before_it_is_trimmed);
    tcase_add_test(cases, a_checkpoint_of_the_first_version_is_read);
    tcase_add_test(cases, a_short_or_newer_checkpoint_is_refused);
    tcase_add_test(cases, every_change_makes_a_saved_copy_stale);
    tcase_add_test(cases, a_log_without_an_epoch_has_a_checkpoint_too);
    return run_cases("history", cases);
}
