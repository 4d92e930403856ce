/* How keyrings change: by a file, and among members that rotate, save, crash and talk at random. */
#include <check.h>
#include <stdlib.h>
#include <string.h>

#include "net/keyring.h"
#include "tests/unit/runner.h"

#define MEMBERS 3
#define SEEDS 40
#define STEPS 600

static const struct key first = {{{1}}};
static const struct key second = {{{2}}};

static struct keyring settled_on(const struct key *key)
{
    struct keyring keyring = keyring_without_secret();
    keyring_take_file(&keyring, key);
    keyring_settle(&keyring);
    return keyring;
}

static bool has(const struct keyring *keyring, const struct key *key)
{
    return keyring_find(keyring, &key->secret) != NULL;
}

START_TEST(a_secret_file_closes_the_cluster_at_once)
{
    struct keyring keyring = keyring_without_secret();
    ck_assert(keyring_is_open(&keyring));
    ck_assert_uint_eq(keyring_for_clients(&keyring).count, 0);
    keyring_take_file(&keyring, &first);
    ck_assert(!keyring_is_open(&keyring) && has(&keyring, &first));
    keyring_take_file(&keyring, NULL);
    ck_assert(!keyring_is_open(&keyring) && has(&keyring, &first));
}
END_TEST

START_TEST(a_changed_file_is_taken_beside_the_old_secret_and_is_not_passed_on)
{
    struct keyring keyring = settled_on(&first);
    struct keyring_report old = keyring_report(&keyring);
    keyring_take_file(&keyring, &second);
    ck_assert(has(&keyring, &first) && has(&keyring, &second));
    ck_assert(!keyring_has_news_for(&keyring, &old));

    /* Putting the file back undoes it, and so does dropping the setting. */
    struct keyring undone = keyring;
    keyring_take_file(&undone, &first);
    keyring_take_report(&undone, &old);
    ck_assert(has(&undone, &first) && !has(&undone, &second));
    keyring_take_file(&keyring, NULL);
    ck_assert(has(&keyring, &first) && !has(&keyring, &second));
}
END_TEST

START_TEST(an_old_file_brings_back_no_secret_that_was_retired)
{
    struct keyring keyring = settled_on(&first);
    keyring_rotate(&keyring, second.secret, false);
    keyring_settle(&keyring);
    struct key copy = keyring.keys[0];
    keyring_take_file(&keyring, &first);
    ck_assert(!has(&keyring, &first));

    /* Nor does putting it back after a slip, which ends the slip. */
    ck_assert(keyring_take_file(&keyring, &(struct key){.secret = {{4}}}));
    ck_assert(!keyring_take_file(&keyring, &first));
    ck_assert(keyring.count == 1 && has(&keyring, &second));

    keyring_rotate(&keyring, (struct secret){{3}}, false);
    keyring_settle(&keyring);
    keyring_take_file(&keyring, &copy);
    ck_assert(!has(&keyring, &copy));
}
END_TEST

START_TEST(wrong_files_do_not_make_a_copy_of_the_right_secret_look_old)
{
    struct keyring keyring = keyring_without_secret();
    struct key copy = {{{3}}, 1, KEY_DRAWN | KEY_AGREED};
    keyring_take_file(&keyring, &first);
    keyring_take_file(&keyring, &second);
    ck_assert(keyring_take_file(&keyring, &copy) && has(&keyring, &copy));
}
END_TEST

START_TEST(a_key_for_clients_is_no_secret_and_is_derived_only_once)
{
    struct keyring keyring = settled_on(&first);
    struct keyring keys = keyring_for_clients(&keyring);
    struct keyring again = keyring_for_clients(&keys);
    ck_assert(!has(&keys, &first));
    ck_assert_mem_eq(&keys, &again, sizeof keys);
    keys.keys[0].generation += 5;
    keyring_take_key(&keyring, &keys.keys[0]);
    ck_assert_uint_eq(keyring.count, 1);
}
END_TEST

static struct member {
    struct keyring keyring;
    struct keyring saved;
    struct keyring_report reports[MEMBERS]; /* which go stale */
} members[MEMBERS];
static unsigned seed;

static struct secret draw(void)
{
    struct secret secret;
    for (size_t i = 0; i < sizeof secret; i++)
        secret.key[i] = (uint8_t)rand_r(&seed);
    return secret;
}

static void talk(int from, int to)
{
    struct member *hearer = &members[to];
    hearer->reports[from] = keyring_report(&members[from].saved);
    if (members[from].reports[to].count > 0 &&
        keyring_has_news_for(&members[from].saved, &members[from].reports[to]))
        keyring_take_key(&hearer->keyring, &members[from].saved.keys[0]);
    keyring_take_report(&hearer->keyring, &hearer->reports[from]);
}

static void move_on(int index)
{
    struct member *member = &members[index];
    member->reports[index] = keyring_report(&member->saved);
    for (int i = 0; i < MEMBERS; i++) {
        if (member->reports[i].id != keyring_report(&member->keyring).id)
            return;
    }
    if (secret_is_set(&member->keyring.keys[0].secret))
        keyring_settle(&member->keyring);
    else if (index == 0)
        keyring_rotate(&member->keyring, draw(), false);
}

static bool can_meet(const struct keyring *one, const struct keyring *other)
{
    for (size_t i = 0; i < one->count; i++) {
        if (has(other, &one->keys[i]))
            return true;
    }
    return false;
}

static void take_step(void)
{
    int index = rand_r(&seed) % MEMBERS;
    struct member *member = &members[index];
    int choice = rand_r(&seed) % 20;
    if (choice == 0)
        *member = (struct member){.keyring = member->saved, .saved = member->saved};
    else if (choice < 4 && member->keyring.count == 1 && !keyring_is_open(&member->keyring))
        keyring_rotate(&member->keyring, draw(), false);
    else if (choice < 9)
        member->saved = member->keyring;
    else
        talk((index + 1 + rand_r(&seed) % (MEMBERS - 1)) % MEMBERS, index);
    move_on(index);
}

START_TEST(any_two_members_can_always_meet_and_all_end_with_one_secret)
{
    seed = (unsigned)_i;
    for (int i = 0; i < MEMBERS; i++)
        members[i] = (struct member){keyring_without_secret(), keyring_without_secret()};
    for (int step = 0; step < STEPS; step++) {
        take_step();
        for (int i = 0; i < MEMBERS * MEMBERS; i++) {
            const struct member *one = &members[i / MEMBERS];
            const struct member *other = &members[i % MEMBERS];
            if (!can_meet(&one->keyring, &other->saved) ||
                !can_meet(&one->keyring, &other->keyring))
                ck_abort_msg("members have no secret in common after step %d", step);
        }
    }
    for (int turn = 0; turn < 8 * MEMBERS * MEMBERS; turn++) {
        int index = turn % MEMBERS;
        talk(turn / MEMBERS % MEMBERS, index);
        move_on(index);
        members[index].saved = members[index].keyring;
    }
    ck_assert_uint_gt(members[0].saved.keys[0].generation, 2);
    for (int i = 0; i < MEMBERS; i++)
        ck_assert(members[i].saved.count == 1 && has(&members[i].saved, &members[0].saved.keys[0]));
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("keyring");
    tcase_add_test(tests, a_secret_file_closes_the_cluster_at_once);
    tcase_add_test(tests, a_changed_file_is_taken_beside_the_old_secret_and_is_not_passed_on);
    tcase_add_test(tests, an_old_file_brings_back_no_secret_that_was_retired);
    tcase_add_test(tests, wrong_files_do_not_make_a_copy_of_the_right_secret_look_old);
    tcase_add_test(tests, a_key_for_clients_is_no_secret_and_is_derived_only_once);
    tcase_add_loop_test(tests, any_two_members_can_always_meet_and_all_end_with_one_secret, 0,
                        SEEDS);
    return run_cases("keyring", tests);
}
