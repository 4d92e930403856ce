/* The keep: a save that is killed at any byte leaves the old notes or the new. */
#include "tests/unit/core_support.h"

/* Every byte differs from one number to the next, so that a mixture of two would show. */
static struct keep numbered(int number)
{
    struct keep keep;
    memset(&keep, number, sizeof keep);
    return keep;
}

static struct keep_area after_saves(int count)
{
    struct keep_area area = {0};
    for (int number = 1; number <= count; number++) {
        struct keep keep = numbered(number);
        keep_save(&area, &keep);
    }
    return area;
}

/* Gives 0 for no keep, and -1 for one that was never saved. */
static int number_in(const struct keep_area *area)
{
    struct keep keep;
    if (!keep_load(area, &keep))
        return 0;
    struct keep whole = numbered((uint8_t)keep.promise);
    return memcmp(&keep, &whole, sizeof keep) == 0 ? (uint8_t)keep.promise : -1;
}

START_TEST(the_latest_save_is_loaded)
{
    for (int count = 0; count < 6; count++) {
        struct keep_area area = after_saves(count);
        ck_assert_int_eq(number_in(&area), count);
    }
}
END_TEST

/* The compiler may copy in any order, so any run of bytes may be all that was written. */
START_TEST(a_kill_in_mid_write_leaves_the_save_before)
{
    struct keep_area before = after_saves(_i);
    struct keep_area after = after_saves(_i + 1);
    int wrong = 0;
    for (size_t from = 0; from < sizeof before; from += 8) {
        for (size_t to = from; to <= sizeof before; to++) {
            struct keep_area torn = before;
            memcpy((uint8_t *)&torn + from, (uint8_t *)&after + from, to - from);
            bool complete = memcmp(torn.copies, after.copies, sizeof torn.copies) == 0;
            wrong += number_in(&torn) != _i + complete;
        }
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(a_save_after_a_kill_spares_the_only_good_copy)
{
    struct keep_area area = after_saves(4 + _i);
    int torn = 1 - _i;
    area.copies[torn].head.checksum++;
    ck_assert_int_eq(number_in(&area), 3 + _i);

    struct keep_copy good = area.copies[1 - torn];
    struct keep next = numbered(9);
    keep_save(&area, &next);
    assert_same(area.copies[1 - torn], good);
    ck_assert_int_eq(number_in(&area), 9);
}
END_TEST

START_TEST(another_version_is_no_keep)
{
    struct keep_area area = after_saves(1);
    ck_assert_uint_eq(keep_version(&area), KEEP_VERSION);
    area.first_copies[0].head.version++;
    ck_assert_int_eq(number_in(&area), 0);
}
END_TEST

START_TEST(a_keep_of_the_first_version_is_read_until_the_next_save)
{
    /* Checksum, version, sequence; run, previous run, promise; ... ; the void commit index. */
    uint64_t words[23] = {0, 1, 0, 5, 0, 0x21, [6] = 640, [13] = 1, [18] = 0x11, [22] = 77};
    words[0] = checksum_of(words + 1, sizeof words - sizeof *words, 0);
    struct keep_area area = {0};
    memcpy(&area, words, sizeof words);
    struct keep keep;
    ck_assert(keep_load(&area, &keep));
    ck_assert(keep.run == 5 && keep.promise == 0x21 && keep.stored.position == 640);
    ck_assert(keep.base_owed && keep.base.span.epoch == 0x11 && keep.base.span.stamp == 0);
    ck_assert(keep.void_commit_index == 77 && keep.aside.label == 0);

    keep = numbered(9);
    keep_save(&area, &keep);
    ck_assert_int_eq(number_in(&area), 9);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("keep");
    tcase_add_test(cases, the_latest_save_is_loaded);
    tcase_add_loop_test(cases, a_kill_in_mid_write_leaves_the_save_before, 0, 4);
    tcase_add_loop_test(cases, a_save_after_a_kill_spares_the_only_good_copy, 0, 2);
    tcase_add_test(cases, another_version_is_no_keep);
    tcase_add_test(cases, a_keep_of_the_first_version_is_read_until_the_next_save);
    return run_cases("keep", cases);
}
