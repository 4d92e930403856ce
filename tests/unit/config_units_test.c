/* Durations and sizes. */
#include <check.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/config.h"
#include "tests/unit/runner.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef int parse_fn(const char *text, uint64_t *result, struct error *error);

static const struct {
    parse_fn *parse;
    const char *text;
    uint64_t value;
} readings[] = {
    {parse_duration, "0", 0},
    {parse_duration, "7ns", 7},
    {parse_duration, "250 us", 250000},
    {parse_duration, "250\u00b5s", 250000},
    {parse_duration, " 5MS ", 5000000},
    {parse_duration, "1.5 s", 1500000000},
    {parse_duration, ".29s", 290000000},
    {parse_duration, "2min", 120000000000},
    {parse_duration, "2 Minutes", 120000000000},
    {parse_duration, "5 milliseconds", 5000000},
    {parse_size, "16Mi", 16777216},
    {parse_duration, "0.5h", 1800000000000},
    {parse_size, "64", 64},
    {parse_size, "64 B", 64},
    {parse_size, "4k", 4096},
    {parse_size, "4kB", 4000},
    {parse_size, "16mib", 16777216},
    {parse_size, "1.5 GiB", 1610612736},
    {parse_size, "0.75TiB", 824633720832},
};

START_TEST(quantities_are_exact)
{
    uint64_t value = 1;
    struct error error;
    ck_assert_int_eq(readings[_i].parse(readings[_i].text, &value, &error), 0);
    ck_assert_uint_eq(value, readings[_i].value);
}
END_TEST

static const struct {
    parse_fn *parse;
    const char *text;
    const char *words;
} refusals[] = {
    {parse_duration, "", "ns, us, ms, s"},
    {parse_duration, "5", "ns, us, ms, s"},
    {parse_duration, "ms", "ns, us, ms, s"},
    {parse_duration, "-5ms", "ns, us, ms, s"},
    {parse_duration, "1,5s", "1.5s"},
    {parse_duration, "1s 500ms", "ns, us, ms, s"},
    {parse_duration, "1s                  500ms", "ns, us, ms, s"},
    {parse_duration, "9999999999h", "too large"},
    {parse_size, ".", "KiB, MiB"},
    {parse_size, "1e6", "KiB, MiB"},
    {parse_size, "16 ms", "KiB, MiB"},
    {parse_size, "1.024", "whole"},
    {parse_size, "18446744073709551617", "too large"},
    {parse_size, "16777216TiB", "too large"},
};

START_TEST(a_refusal_says_what_to_write)
{
    uint64_t value = 1;
    struct error error;
    ck_assert_int_eq(refusals[_i].parse(refusals[_i].text, &value, &error), -1);
    ck_assert_msg(strstr(error.text, refusals[_i].words) != NULL, "%s", error.text);
    ck_assert_uint_eq(value, 1);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("units");
    tcase_add_loop_test(cases, quantities_are_exact, 0, COUNT(readings));
    tcase_add_loop_test(cases, a_refusal_says_what_to_write, 0, COUNT(refusals));
    return run_cases("config_units", cases);
}
