/* The parts of monitoring that need no daemon: the log's filter, the meter and statistics. */
#include <check.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/log_filter.h"
#include "common/wire/record.h"
#include "ports/statistics_buffer.h"
#include "tests/unit/runner.h"

#define ROUNDS 20000

static char printed[LOG_TEXT_BYTES + 64];
static int printed_count;

static void remember(const struct log_entry *entry, const char *suffix)
{
    snprintf(printed, sizeof printed, "%s%s", entry->text, suffix);
    printed_count++;
}

static struct log_filter filter = {.print = remember};

static bool say(const char *words, int number, uint64_t now_ns)
{
    struct log_entry entry = {0};
    snprintf(entry.text, sizeof entry.text, "%s %d", words, number);
    entry.key = checksum_of(entry.text, strlen(entry.text), 0);
    return log_filter_take(&filter, &entry, now_ns);
}

START_TEST(repeats_are_counted_and_hide_nothing_else)
{
    for (int i = 0; i < LOG_SAME_BURST + 10; i++)
        ck_assert(say("lost", 7, SECOND) == (i < LOG_SAME_BURST));
    for (int i = 0; i < REPEATS_EVENTS + 50; i++) {
        ck_assert(say("other", i, SECOND + i));
        ck_assert(!say("lost", 7, SECOND + i));
    }
    ck_assert(say("lost", 7, SECOND + LOG_HOLD_NS));
    ck_assert_str_eq(printed, "lost 7 (and 188 more like it)");
    ck_assert_uint_eq(filter.held_count, 0);
    ck_assert(!say("lost", 7, SECOND + LOG_HOLD_NS));
}
END_TEST

START_TEST(the_last_word_on_a_flapping_peer_is_the_true_one)
{
    for (int i = 0; i < 10; i++) {
        say("alive", 1, SECOND);
        say("dead", 1, SECOND);
    }
    say("alive", 1, 2 * SECOND);
    ck_assert_str_eq(printed, "dead 1");
    ck_assert_uint_eq(filter.release_ns, SECOND + LOG_HOLD_NS);
    log_filter_release(&filter, filter.release_ns);
    ck_assert_str_eq(printed, "alive 1 (the last of 7 held back)");
    ck_assert_int_eq(printed_count, 2 * LOG_SAME_BURST + 2);
    ck_assert(!say("alive", 1, 2 * SECOND + LOG_HOLD_NS));
}
END_TEST

START_TEST(lines_that_differ_in_their_numbers_are_bounded_too)
{
    for (int i = 0; i < 10000; i++)
        say("epoch", i, SECOND + i * MILLISECOND);
    ck_assert_int_eq(printed_count, LOG_ALIKE_BURST + 9);
    ck_assert(say("something else", 1, 11 * SECOND));
    log_filter_release(&filter, 11 * SECOND);
    ck_assert_str_eq(printed, "epoch 9999 (the last of 999 held back)");
}
END_TEST

START_TEST(a_time_falls_in_the_first_bucket_that_is_not_below_it)
{
    struct latencies latencies = {0};
    for (int i = 0; i < LATENCY_BUCKETS - 1; i++) {
        latencies_add(&latencies, LATENCY_UNIT_NS << i);
        latencies_add(&latencies, (LATENCY_UNIT_NS << i) + 1);
    }
    latencies_add(&latencies, 0);
    latencies_add(&latencies, 3600 * SECOND);
    for (int i = 0; i < LATENCY_BUCKETS; i++)
        ck_assert_uint_eq(latencies.buckets[i], 2);
}
END_TEST

static struct meter meter;
static struct progress progress;

static void step(uint64_t now_ns, uint64_t tail, uint64_t commit)
{
    if (now_ns >= meter.due_ns)
        meter_sample(&meter, progress, now_ns);
    progress.step_began_ns = now_ns;
    progress.last_index = tail;
    progress.commit_index = commit;
}

START_TEST(a_commit_is_timed_from_its_step_and_not_from_the_sleep_before)
{
    progress.leading_epoch = 16;
    step(SECOND, 0, 0);
    step(2 * SECOND, 5, 0);
    step(2 * SECOND + 100, 9, 4);
    step(2 * SECOND + 200, 9, 5);
    step(2 * SECOND + 300, 9, 9);
    ck_assert_uint_eq(meter.counts.commits.sum_ns, 300);
    step(3 * SECOND, 10, 10);
    step(3 * SECOND + 40, 10, 10);
    ck_assert_uint_eq(meter.counts.commits.sum_ns, 340);

    /* Another epoch's entry at the same index is not the one that was being timed. */
    step(4 * SECOND, 11, 10);
    step(4 * SECOND + 1, 11, 10);
    progress.leading_epoch += 16;
    step(5 * SECOND, 11, 11);
    step(5 * SECOND + 1, 11, 11);
    ck_assert_uint_eq(meter.counts.commits.sum_ns, 340);
}
END_TEST

static struct statistics_buffer buffer;

static void *publish(void *unused)
{
    for (uint64_t i = 1; i <= ROUNDS; i++) {
        statistics_buffer_draft(&buffer)->taken_ns = i;
        statistics_buffer_draft(&buffer)->counts.syncs.sum_ns = i;
        statistics_buffer_publish(&buffer);
    }
    return unused;
}

START_TEST(the_buffer_gives_whole_statistics_in_order)
{
    pthread_t writer;
    statistics_buffer_init(&buffer);
    ck_assert_int_eq(pthread_create(&writer, NULL, publish, NULL), 0);
    for (uint64_t seen = 0; seen < ROUNDS;) {
        const struct statistics *statistics = statistics_buffer_read(&buffer);
        uint64_t taken = statistics->taken_ns;
        if (taken < seen || statistics->counts.syncs.sum_ns != taken)
            ck_abort_msg("statistics %ju is torn or old", (uintmax_t)taken);
        seen = taken;
    }
    pthread_join(writer, NULL);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("monitor");
    tcase_add_test(tests, repeats_are_counted_and_hide_nothing_else);
    tcase_add_test(tests, the_last_word_on_a_flapping_peer_is_the_true_one);
    tcase_add_test(tests, lines_that_differ_in_their_numbers_are_bounded_too);
    tcase_add_test(tests, a_time_falls_in_the_first_bucket_that_is_not_below_it);
    tcase_add_test(tests, a_commit_is_timed_from_its_step_and_not_from_the_sleep_before);
    tcase_add_test(tests, the_buffer_gives_whole_statistics_in_order);
    return run_cases("daemon_monitor", tests);
}
