/* The latency histogram of `baton bench`. */
#include <check.h>
#include <stdlib.h>

#include "cli/histogram.h"
#include "tests/unit/runner.h"

static struct histogram histogram;

START_TEST(a_value_of_any_size_comes_back_within_one_percent_and_never_lower)
{
    for (uint64_t value = 0; value < UINT64_MAX / 2; value += value / 7 + 1) {
        histogram = (struct histogram){0};
        histogram_add(&histogram, value);
        histogram_add(&histogram, UINT64_MAX);
        ck_assert_uint_ge(histogram_quantile(&histogram, 500), value);
        ck_assert_uint_le(histogram_quantile(&histogram, 500), value + value / 100);
        ck_assert_uint_eq(histogram_quantile(&histogram, 1000), UINT64_MAX);
    }
}
END_TEST

START_TEST(quantiles_count_ranks)
{
    histogram = (struct histogram){0};
    for (uint64_t value = 200; value > 0; value--)
        histogram_add(&histogram, value);
    ck_assert_uint_eq(histogram_quantile(&histogram, 500), 100);
    ck_assert_uint_eq(histogram_quantile(&histogram, 990), 198);
    ck_assert_uint_eq(histogram_quantile(&histogram, 999), 200);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("histogram");
    tcase_add_test(cases, a_value_of_any_size_comes_back_within_one_percent_and_never_lower);
    tcase_add_test(cases, quantiles_count_ranks);
    return run_cases("client_histogram", cases);
}
