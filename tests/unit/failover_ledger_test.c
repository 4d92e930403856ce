/* The judge of `baton failover-test` must find each kind of violation, and only those. */
#include <check.h>
#include <stdlib.h>

#include "cli/failover/ledger.h"
#include "common/base/bounds.h"
#include "tests/unit/runner.h"

#define FOREIGN '.'

/*
 * `said` has a character for each entry: the index at which it was acknowledged, R for refused or
 * ? for unknown. `log` has one for each index from 1: an entry's number, or another writer's dot.
 */
static const struct story {
    const char *said;
    const char *log;
    uint64_t violations[VIOLATION_KINDS];
} stories[] = {
    {"123", "012", {0}},
    {"246", ".0.1.2.", {0}},
    {"1R2", "02", {0}},
    {"1?2", "02", {0}},
    {"1?3", "012", {0}},
    {"1?2", "021", {0}},
    {"123", "01", {[VIOLATION_LOST] = 1}},
    {"123", "0.2", {[VIOLATION_LOST] = 1}},
    {"123", "", {[VIOLATION_LOST] = 3}},
    {"122", "02", {[VIOLATION_LOST] = 1}},
    {"123", "0121", {[VIOLATION_DUPLICATED] = 1}},
    {"1?", "0111", {[VIOLATION_DUPLICATED] = 1}},
    {"123", "021", {[VIOLATION_REORDERED] = 2}},
    {"132", "021", {[VIOLATION_REORDERED] = 1}},
    {"12", "0.1", {[VIOLATION_REORDERED] = 1}},
    {"1R3", "012", {[VIOLATION_PHANTOM] = 1}},
    {"12", "017", {[VIOLATION_PHANTOM] = 1}},
};

static struct ledger ledger;

static void tell(const char *said)
{
    ledger = (struct ledger){.run = 0xfeed};
    for (; *said != '\0'; said++) {
        if (*said == 'R' || *said == '?')
            ck_assert(ledger_note(&ledger, *said == 'R' ? OUTCOME_REFUSED : OUTCOME_UNKNOWN, 0));
        else
            ck_assert(ledger_note(&ledger, OUTCOME_ACKNOWLEDGED, (uint64_t)(*said - '0')));
    }
}

static void show(uint64_t index, const char *log)
{
    for (; *log != '\0'; log++) {
        /* The most confusing writer is another failover test. */
        struct ledger writer = {.run = ledger.run + (*log == FOREIGN)};
        char entry[LEDGER_ENTRY_BYTES];
        ledger_write_entry(&writer, *log == FOREIGN ? 0 : (uint64_t)(*log - '0'), entry);
        ledger_see(&ledger, index++, entry, sizeof entry);
    }
}

static void pass(uint64_t from, const char *log)
{
    ledger_begin_pass(&ledger, from);
    show(from, log);
    ledger_judge(&ledger, ledger.count);
}

static void forget(void)
{
    ledger_free(&ledger);
    ledger = (struct ledger){0};
}

START_TEST(each_story_gets_its_verdict)
{
    const struct story *story = &stories[_i];
    tell(story->said);
    pass(1, story->log);
    for (int kind = 0; kind < VIOLATION_KINDS; kind++)
        ck_assert_uint_eq(ledger.violations[kind], story->violations[kind]);
    ck_assert_uint_eq(ledger_unchecked(&ledger), 0);
    ck_assert_int_eq(ledger.first_violation[0] != '\0', ledger_violations(&ledger) > 0);
}
END_TEST

START_TEST(an_entry_with_any_byte_changed_is_lost)
{
    for (size_t at = 0; at < LEDGER_ENTRY_BYTES; at++) {
        tell("1");
        char entry[LEDGER_ENTRY_BYTES];
        ledger_write_entry(&ledger, 0, entry);
        entry[at] ^= (char)0x80;
        ledger_see(&ledger, 1, entry, sizeof entry);
        ledger_judge(&ledger, 1);
        ck_assert_uint_eq(ledger.violations[VIOLATION_LOST], 1);
        forget();
    }
}
END_TEST

START_TEST(entries_that_nobody_looked_for_are_unchecked_and_not_lost)
{
    tell("1234");
    pass(3, "23");
    ck_assert_uint_eq(ledger_violations(&ledger), 0);
    ck_assert_uint_eq(ledger_unchecked(&ledger), 2);
}
END_TEST

START_TEST(a_later_pass_allows_for_a_trim_and_still_finds_a_loss)
{
    tell("1234");
    pass(1, "0123");
    pass(3, "23");
    ck_assert_uint_eq(ledger_violations(&ledger) + ledger_unchecked(&ledger), 0);
    pass(3, ".3");
    pass(3, ".3");
    ck_assert_uint_eq(ledger.violations[VIOLATION_LOST], 1);
}
END_TEST

START_TEST(an_index_that_is_given_again_after_it_was_read_is_a_loss)
{
    tell("12");
    pass(1, "01");
    ck_assert(ledger_note(&ledger, OUTCOME_ACKNOWLEDGED, 2));
    ck_assert(ledger_note(&ledger, OUTCOME_ACKNOWLEDGED, 3));
    show(3, "3");
    ledger_judge(&ledger, ledger.count);
    ck_assert_uint_eq(ledger.violations[VIOLATION_LOST], 1);
}
END_TEST

START_TEST(a_timeline_keeps_every_commit_in_its_place_as_it_widens)
{
    static struct timeline timeline;
    timeline_start(&timeline, SECOND);
    timeline_add(&timeline, 2 * SECOND, 5);
    timeline_add(&timeline, 101 * SECOND, 7);
    uint64_t total = 0;
    for (size_t bin = 0; bin < timeline.used; bin++)
        total += timeline.commits[bin];
    ck_assert_uint_eq(total, 12);
    ck_assert_uint_eq(timeline.commits[SECOND / timeline.bin_ns], 5);
    ck_assert_uint_eq(timeline.commits[100 * SECOND / timeline.bin_ns], 7);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("ledger");
    tcase_add_checked_fixture(cases, NULL, forget);
    tcase_add_loop_test(cases, each_story_gets_its_verdict, 0, sizeof stories / sizeof *stories);
    tcase_add_test(cases, an_entry_with_any_byte_changed_is_lost);
    tcase_add_test(cases, entries_that_nobody_looked_for_are_unchecked_and_not_lost);
    tcase_add_test(cases, a_later_pass_allows_for_a_trim_and_still_finds_a_loss);
    tcase_add_test(cases, an_index_that_is_given_again_after_it_was_read_is_a_loss);
    tcase_add_test(cases, a_timeline_keeps_every_commit_in_its_place_as_it_widens);
    return run_cases("failover_ledger", cases);
}
