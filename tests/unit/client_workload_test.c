/* The loop of `baton bench`, against a log in memory. */
#include <check.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bench/workload.h"
#include "common/base/clock.h"
#include "tests/unit/runner.h"

#define SIZE 32
#define ENTRIES 100
#define STALL_NS (100 * MILLISECOND)

static struct workload workload;
static struct {
    uint8_t entries[ENTRIES][SIZE];
    size_t count;
    uint64_t stall_ns; /* of the first commit */
    uint64_t most_in_flight;
} kept;

static enum workload_answer submit(void *client, const void *entry, size_t size)
{
    (void)client;
    if (kept.count == ENTRIES)
        return WORKLOAD_FAILED;
    memcpy(kept.entries[kept.count++], entry, size);
    return WORKLOAD_TAKEN;
}

static void flush(void *client)
{
    (void)client;
}

static int collect(void *client, uint64_t wait_ns, uint64_t in_flight)
{
    (void)client;
    kept.most_in_flight = max_u64(kept.most_in_flight, in_flight);
    if (wait_ns == 0)
        return 0;
    struct timespec stall = clock_timespec(kept.stall_ns);
    nanosleep(&stall, NULL);
    kept.stall_ns = 0;
    return 1;
}

static bool run(void)
{
    static const struct workload_ops ops = {submit, flush, collect};
    return workload_run(&workload, &ops, (void *[]){NULL});
}

static void set_up(void)
{
    memset(&kept, 0, sizeof kept);
    workload = (struct workload){.size = SIZE,
                                 .depth = 1,
                                 .batch = 4,
                                 .clients = 1,
                                 .duration_ns = 60 * SECOND,
                                 .most_entries = ENTRIES,
                                 .stamped = true};
}

static void tear_down(void)
{
    workload_free(&workload);
}

static bool check(size_t number)
{
    return workload_check(&workload, kept.entries[number], SIZE);
}

START_TEST(it_fills_the_depth_and_stops_at_the_count)
{
    workload.depth = 10;
    ck_assert(run());
    ck_assert_uint_eq(kept.most_in_flight, 10);
    ck_assert_uint_eq(workload.latencies.count, ENTRIES);
}
END_TEST

START_TEST(a_failed_client_fails_the_run)
{
    workload.most_entries = ENTRIES + 1;
    ck_assert(!run());
}
END_TEST

/* Timed from its submission, only the first entry would be slow. */
START_TEST(at_a_fixed_rate_a_stall_counts_for_every_entry_that_it_delays)
{
    workload.rate = ENTRIES * SECOND / STALL_NS;
    kept.stall_ns = STALL_NS;
    ck_assert(run());
    ck_assert_uint_ge(histogram_quantile(&workload.latencies, 500), STALL_NS / 2);
    ck_assert_uint_ge(workload.elapsed_ns, STALL_NS);
}
END_TEST

START_TEST(the_check_passes_the_true_log_among_other_entries)
{
    ck_assert(run());
    for (size_t i = 0; i < ENTRIES; i++)
        ck_assert(check(i) && workload_check(&workload, "another writer's", 16));
    ck_assert_uint_eq(workload_checked(&workload), ENTRIES);
}
END_TEST

START_TEST(the_check_finds_a_gap_a_repeat_a_cut_and_any_changed_byte)
{
    ck_assert(run());
    ck_assert(check(0));
    ck_assert(!check(0));
    ck_assert(!check(2));
    ck_assert(!workload_check(&workload, kept.entries[1], SIZE - 1));
    for (size_t i = 0; i < SIZE; i++) {
        kept.entries[1][i] ^= 1;
        (void)check(1);
        kept.entries[1][i] ^= 1;
    }
    ck_assert_uint_eq(workload_checked(&workload), 1);
    ck_assert(check(1));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("workload");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, it_fills_the_depth_and_stops_at_the_count);
    tcase_add_test(cases, a_failed_client_fails_the_run);
    tcase_add_test(cases, at_a_fixed_rate_a_stall_counts_for_every_entry_that_it_delays);
    tcase_add_test(cases, the_check_passes_the_true_log_among_other_entries);
    tcase_add_test(cases, the_check_finds_a_gap_a_repeat_a_cut_and_any_changed_byte);
    return run_cases("client_workload", cases);
}
