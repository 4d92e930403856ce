/* The hello that peers exchange: its layout, what it survives, and what it refuses. */
#include <check.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/peers/hello.h"
#include "tests/unit/runner.h"

static struct config config;
static struct configuration configuration;
static struct hello ours;
static struct hello theirs;
static uint8_t bytes[HELLO_MAX_BYTES + 64];

static void set_up(void)
{
    config = (struct config){
        .member_count = 3,
        .members = {{0, "10.0.0.1", 7470}, {1, "Beta.example", 7470}, {4, "fd00::5", 7480}},
        .name = "log",
    };
    config_configuration(&config, &configuration);
    hello_make(&ours, &config, 0, 4, (struct identity){0xabc, 1}, &configuration);
}

/* Member 4's hello from `config` and `configuration` as they are now, after a trip through the
 * wire. */
static size_t receive(struct identity identity)
{
    hello_make(&theirs, &config, 4, 0, identity, &configuration);
    size_t length = hello_encode(&theirs, bytes);
    memset(&theirs, 0xff, sizeof theirs);
    ck_assert(hello_decode(&theirs, bytes, length));
    return length;
}

static void expect_refusal(const char *text)
{
    struct error error;
    ck_assert_int_eq(hello_compare(&ours, &theirs, &error), HANDSHAKE_MISMATCH);
    ck_assert_msg(strstr(error.text, text) != NULL, "%s", error.text);
}

static void expect_welcome(void)
{
    struct error error = {""};
    ck_assert_msg(hello_compare(&ours, &theirs, &error) == HANDSHAKE_LINK, "%s", error.text);
}

static void expect_behind(void)
{
    struct error error;
    ck_assert_int_eq(hello_compare(&ours, &theirs, &error), HANDSHAKE_BEHIND);
    ck_assert_int_eq(hello_compare(&theirs, &ours, &error), HANDSHAKE_BEHIND);
}

START_TEST(layout_is_fixed)
{
    static const char expected[] = "BTNP\2\0\0\0\4\0\0\0\0\0\0\0"
                                   "\2\1\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\3\0\0\0"
                                   "\0\0\3\0log\1\0\5\0verbs\2\0\6\0memory"
                                   "\3\0\1\0"
                                   "0\4\0\1\0"
                                   "0\5\0\103\0"
                                   "\0\0\0\0\0\0\0\0\0\0\0\0\23\0\23\0"
                                   "\0\0\0\0\x2e\x1d\0\10"
                                   "10.0.0.1";
    receive((struct identity){0x102, 1, {2, 3}});
    ck_assert_mem_eq(bytes, expected, sizeof expected - 1);
    ck_assert_uint_eq(theirs.identity.levels.highest, 3);
    ck_assert_str_eq(theirs.configuration.seats[4].address, "fd00::5");
}
END_TEST

START_TEST(local_settings_and_letter_case_may_differ)
{
    config.ring_bytes = MIB;
    config.poll = POLL_BUSY;
    configuration.seats[1].address[0] = 'b';
    receive((struct identity){0xabc, 2});
    expect_welcome();
}
END_TEST

START_TEST(cluster_ids_must_match_once_bound)
{
    receive((struct identity){0});
    expect_welcome();
    receive((struct identity){0xdef, 1});
    expect_refusal("0000000000000abc here but 0000000000000def there");
    ours.identity.cluster_id = 0;
    expect_welcome();
}
END_TEST

START_TEST(shared_settings_must_match)
{
    config.durability = DURABILITY_DISK;
    receive(ours.identity);
    expect_refusal("durability is memory here but disk there");
    config.fabric = FABRIC_SHM;
    receive(ours.identity);
    expect_refusal("fabric is verbs here but shm there");
    config.name[0] = 'f';
    receive(ours.identity);
    expect_refusal("name is log here but fog there");
}
END_TEST

START_TEST(timings_may_differ_unless_a_member_would_look_dead)
{
    struct error error;
    config.heartbeat_ns = 5 * MILLISECOND;
    config.timeout_ns = 60 * MILLISECOND;
    hello_make(&ours, &config, 0, 4, ours.identity, &configuration);
    config.heartbeat_ns = 20 * MILLISECOND;
    receive(ours.identity);
    ck_assert_int_eq(hello_compare(&ours, &theirs, &error), HANDSHAKE_LINK);
    config.heartbeat_ns = 21 * MILLISECOND;
    receive(ours.identity);
    expect_refusal("member 4's heartbeat of 21 ms is too slow for member 0's timeout of 60 ms");
}
END_TEST

START_TEST(hosts_files_must_match_while_no_log_has_a_list)
{
    configuration.seats[4].port++;
    receive(ours.identity);
    expect_refusal("member 4 is [fd00::5]:7480 here but [fd00::5]:7481 there");
    configuration.members = configuration.voters = without_member(configuration.members, 1);
    receive(ours.identity);
    expect_refusal("member 1 is Beta.example:7470 here but absent there; put the same hosts file");
}
END_TEST

START_TEST(a_newer_list_is_heard_though_it_lacks_either_member)
{
    configuration_advance(&configuration, 0);
    receive(ours.identity);
    expect_behind();
    configuration.members = configuration.voters = member_bit(1);
    receive(ours.identity);
    expect_behind();
}
END_TEST

START_TEST(a_newer_list_from_another_cluster_is_not_heard)
{
    configuration_advance(&configuration, 0);
    receive((struct identity){0xdef, 1});
    expect_refusal("the cluster id is");
    config.name[0] = 'f';
    receive(ours.identity);
    expect_refusal("name is log here but fog there");
}
END_TEST

START_TEST(two_lists_of_one_version_are_from_two_clusters)
{
    configuration_advance(&configuration, 0);
    ours.configuration = configuration;
    configuration.seats[1].port++;
    receive(ours.identity);
    expect_refusal("but Beta.example:7471 there; one data folder is from another cluster");
}
END_TEST

START_TEST(a_member_does_not_link_with_its_double)
{
    ours.receiver = 0;
    theirs = ours;
    expect_refusal("this is member 0 and that is member 0");
}
END_TEST

START_TEST(a_hello_for_someone_else_is_refused)
{
    receive(ours.identity);
    theirs.receiver = 1;
    expect_refusal("that is member 4 expecting member 1");
}
END_TEST

START_TEST(another_version_is_refused_by_name_whatever_follows)
{
    ck_assert(hello_decode(&theirs, "BTNP\3\0\0\0\4\0\0\0\xff", 13));
    expect_refusal("version is 2 here but 3 there");
}
END_TEST

START_TEST(members_link_while_they_have_a_feature_level_in_common)
{
    ours.identity.levels = (struct levels){2, 3};
    receive((struct identity){.levels = {1, 2}});
    expect_welcome();
    receive((struct identity){.levels = {1, 1}});
    expect_refusal("level 2, and member 4 knows only up to level 1; run a newer Baton on member 4");
    receive((struct identity){.levels = {4, 4}});
    expect_refusal("level 4, and member 0 knows only up to level 3; run a newer Baton on member 0");
}
END_TEST

START_TEST(unknown_fields_are_skipped)
{
    size_t length = receive(ours.identity);
    const uint8_t field[] = {0x34, 0x12, 2, 0, 'h', 'i'};
    memcpy(bytes + length, field, sizeof field);
    ck_assert(hello_decode(&theirs, bytes, length + sizeof field));
    expect_welcome();
}
END_TEST

START_TEST(a_cut_hello_is_garbage)
{
    size_t length = receive(ours.identity);
    for (size_t cut = 1; cut < length; cut++) {
        /* On the heap, so that a sanitizer sees a read past the end. */
        void *copy = malloc(cut);
        memcpy(copy, bytes, cut);
        ck_assert(!hello_decode(&theirs, copy, cut));
        free(copy);
    }
}
END_TEST

START_TEST(values_out_of_range_are_garbage)
{
    size_t length = receive(ours.identity);
    for (size_t offset = 8; offset <= 12; offset += 4) {
        receive(ours.identity);
        bytes[offset] = MAX_MEMBERS;
        ck_assert(!hello_decode(&theirs, bytes, length));
    }
    receive(ours.identity);
    const uint16_t field[] = {HELLO_NAME, HELLO_TEXT_BYTES};
    memcpy(bytes + length, field, sizeof field);
    ck_assert(!hello_decode(&theirs, bytes, length + sizeof field + HELLO_TEXT_BYTES));
    bytes[length - 1] = '\n'; /* in the list's last address */
    ck_assert(!hello_decode(&theirs, bytes, length));
}
END_TEST

START_TEST(the_largest_cluster_fits)
{
    config.member_count = MAX_MEMBERS;
    for (int i = 0; i < MAX_MEMBERS; i++) {
        config.members[i] = (struct config_member){.index = i, .port = 65532};
        memset(config.members[i].address, ':', sizeof config.members[i].address - 1);
    }
    config_configuration(&config, &configuration);
    ck_assert_uint_le(receive(ours.identity), HELLO_MAX_BYTES);
    ck_assert_mem_eq(&theirs.configuration, &configuration, sizeof configuration);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("hello");
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, layout_is_fixed);
    tcase_add_test(tests, local_settings_and_letter_case_may_differ);
    tcase_add_test(tests, cluster_ids_must_match_once_bound);
    tcase_add_test(tests, shared_settings_must_match);
    tcase_add_test(tests, timings_may_differ_unless_a_member_would_look_dead);
    tcase_add_test(tests, hosts_files_must_match_while_no_log_has_a_list);
    tcase_add_test(tests, a_newer_list_is_heard_though_it_lacks_either_member);
    tcase_add_test(tests, a_newer_list_from_another_cluster_is_not_heard);
    tcase_add_test(tests, two_lists_of_one_version_are_from_two_clusters);
    tcase_add_test(tests, a_member_does_not_link_with_its_double);
    tcase_add_test(tests, a_hello_for_someone_else_is_refused);
    tcase_add_test(tests, another_version_is_refused_by_name_whatever_follows);
    tcase_add_test(tests, members_link_while_they_have_a_feature_level_in_common);
    tcase_add_test(tests, unknown_fields_are_skipped);
    tcase_add_test(tests, a_cut_hello_is_garbage);
    tcase_add_test(tests, values_out_of_range_are_garbage);
    tcase_add_test(tests, the_largest_cluster_fits);
    return run_cases("daemon_hello", tests);
}
