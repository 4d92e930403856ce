/* The table of users, and what passes for one. */
#include "common/wire/users.h"

#include <check.h>
#include <stdio.h>

#include "tests/unit/runner.h"

static struct users users;
static struct users decoded;

static void fill(void)
{
    for (int i = MAX_USERS; i > 0; i--) {
        struct user user = {.role = USER_READ, .number = 1};
        (void)snprintf(user.name, sizeof user.name, "user-%d", i);
        users_add(&users, &user);
    }
}

START_TEST(a_full_table_is_in_order_and_has_every_number_once)
{
    fill();
    bool is_taken[MAX_USERS + 1] = {true};
    for (size_t i = 0; i < MAX_USERS; i++) {
        ck_assert(i == 0 || strcmp(users.at[i - 1].name, users.at[i].name) < 0);
        ck_assert(!is_taken[users.at[i].number]);
        is_taken[users.at[i].number] = true;
    }
    ck_assert(users_decode(&decoded, slice_of(&users, users_bytes(&users))));
    ck_assert_mem_eq(&decoded, &users, sizeof users);
}
END_TEST

START_TEST(a_removal_frees_one_number_and_leaves_the_others)
{
    fill();
    struct user removed = *users_find(&users, "user-100");
    struct user last = users.at[MAX_USERS - 1];
    users_remove(&users, removed.name);
    users_remove(&users, "nobody");
    ck_assert(users.count == MAX_USERS - 1 && users_find(&users, removed.name) == NULL);
    ck_assert_mem_eq(users_find(&users, last.name), &last, sizeof last);
    users_add(&users, &(struct user){.name = "new", .role = USER_ADMIN});
    ck_assert_uint_eq(users_find(&users, "new")->number, removed.number);
}
END_TEST

START_TEST(nothing_is_stored_of_a_request_but_the_name_hashes_and_role)
{
    users_add(&users, &(struct user){.name = "al\0junk", .role = USER_READ, .reserved = {1}});
    struct user expected = {.name = "al", .role = USER_READ, .number = users.at[0].number};
    ck_assert_mem_eq(&users.at[0], &expected, sizeof expected);
}
END_TEST

static void expect_no_table(size_t length)
{
    ck_assert(!users_decode(&decoded, slice_of(&users, length)));
    ck_assert_uint_eq(decoded.count, 0);
}

START_TEST(a_malformed_table_is_not_taken)
{
    users_add(&users, &(struct user){.name = "al", .role = USER_READ});
    size_t length = users_bytes(&users);
    for (size_t other = 0; other < 2 * length; other += other + 1 == length ? 2 : 1)
        expect_no_table(other);
    struct user good = users.at[0];
    struct user bad[] = {good, good, good, good, good};
    bad[0].role = USER_NOBODY;
    bad[1].role = USER_ADMIN + 1;
    bad[2].number = 0;
    bad[3].name[0] = '\n';
    memset(bad[4].name, 'a', sizeof bad[4].name);
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        users.at[0] = bad[i];
        expect_no_table(length);
    }
}
END_TEST

static void setup(void)
{
    users = decoded = (struct users){0};
}

int main(void)
{
    TCase *cases = tcase_create("table");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, a_full_table_is_in_order_and_has_every_number_once);
    tcase_add_test(cases, a_removal_frees_one_number_and_leaves_the_others);
    tcase_add_test(cases, nothing_is_stored_of_a_request_but_the_name_hashes_and_role);
    tcase_add_test(cases, a_malformed_table_is_not_taken);
    return run_cases("users", cases);
}
