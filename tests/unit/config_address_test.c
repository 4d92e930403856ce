/*
 * Addresses, as far as they behave alike on every host. tests/cluster/test_hosts_file.py covers
 * names and interfaces, in namespaces of its own.
 */
#include <check.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/address.h"
#include "tests/unit/runner.h"

static struct error error;

static struct sockaddr_storage resolved(const char *numeric, uint16_t port)
{
    struct config_member member = {.port = port};
    (void)snprintf(member.address, sizeof member.address, "%s", numeric);
    struct sockaddr_storage addresses[4];
    ck_assert_int_eq(address_resolve(&member, addresses, 4, &error), 1);
    return addresses[0];
}

static bool same_host(const char *a, const char *b)
{
    struct sockaddr_storage first = resolved(a, 1);
    struct sockaddr_storage second = resolved(b, 2);
    return address_same_host((struct sockaddr *)&first, (struct sockaddr *)&second);
}

static const char *formatted(struct sockaddr_storage address)
{
    static char text[ADDRESS_TEXT_BYTES];
    address_format((struct sockaddr *)&address, text, sizeof text);
    return text;
}

START_TEST(hosts_compare_without_port_or_family)
{
    ck_assert(same_host("10.0.0.1", "10.0.0.1"));
    ck_assert(same_host("10.0.0.1", "::ffff:10.0.0.1"));
    ck_assert(same_host("fd00::1", "fd00::1"));
    ck_assert(!same_host("10.0.0.1", "10.0.0.2"));
    ck_assert(!same_host("fd00::1", "fd01::1"));
    ck_assert(!same_host("127.0.0.1", "::1"));
}
END_TEST

START_TEST(addresses_print_as_the_file_has_them)
{
    ck_assert_str_eq(formatted(resolved("10.0.0.1", 7470)), "10.0.0.1:7470");
    ck_assert_str_eq(formatted(resolved("::ffff:10.0.0.1", 7470)), "10.0.0.1:7470");
    ck_assert_str_eq(formatted(resolved("fd00::1", 80)), "[fd00::1]:80");
    ck_assert_str_eq(formatted(resolved("fd00::1", 0)), "fd00::1");
}
END_TEST

START_TEST(an_index_settles_several_matches)
{
    static const struct config config = {
        .fabric = FABRIC_SHM,
        .member_count = 2,
        .members = {{0, "127.0.0.1", 7470, 1}, {4, "127.3.2.1", 7470, 2}},
    };
    ck_assert(config_member_is_local(&config.members[1]));
    struct sockaddr_storage address;
    ck_assert_int_eq(address_find_self(&config, 4, &address, &error), 4);
    ck_assert_str_eq(formatted(address), "127.3.2.1:7470");
    ck_assert_int_eq(address_find_self(&config, NO_MEMBER, &address, &error), -1);
    ck_assert_ptr_nonnull(strstr(error.text, "--index"));
    ck_assert_int_eq(address_find_self(&config, 1, &address, &error), -1);
    ck_assert_ptr_nonnull(strstr(error.text, "has no member 1"));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("address");
    tcase_add_test(cases, hosts_compare_without_port_or_family);
    tcase_add_test(cases, addresses_print_as_the_file_has_them);
    tcase_add_test(cases, an_index_settles_several_matches);
    return run_cases("config_address", cases);
}
