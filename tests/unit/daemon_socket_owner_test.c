/* Each case runs through sock_diag, and again through the tables that stand in for it. */
#include <check.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/config/address.h"
#include "net/caller.h"
#include "tests/unit/runner.h"

#define SOME_USER 54303

static const struct {
    struct config_member listening;
    struct config_member dialled;
} ways[] = {
    {{.address = "127.0.0.1"}, {.address = "127.0.0.1"}},
    {{.address = "127.0.0.1"}, {.address = "::ffff:127.0.0.1"}},
    {{.address = "::ffff:127.0.0.1"}, {.address = "127.0.0.1"}},
    {{.address = "::1"}, {.address = "::1"}},
};
#define CASES (2 * (int)(sizeof ways / sizeof *ways))
#define IPV4_CASES 2

static int diag;
static int client;
static int accepted;
static uid_t user;

static int socket_for(const struct config_member *place, struct sockaddr_storage *address)
{
    struct error error;
    ck_assert_int_eq(address_resolve(place, address, 1, &error), 1);
    return socket(address->ss_family, SOCK_STREAM, 0);
}

static void connect_by(int number)
{
    struct sockaddr_storage storage;
    struct sockaddr *address = (struct sockaddr *)&storage;
    int listener = socket_for(&ways[number / 2].listening, &storage);
    ck_assert_int_eq(bind(listener, address, sizeof storage), 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    ck_assert_int_eq(getsockname(listener, address, &(socklen_t){sizeof storage}), 0);
    diag = number % 2 == 0 ? socket_owner_open(listener) : -1;

    struct config_member dialled = ways[number / 2].dialled;
    dialled.port = address_port(address);
    uid_t own = geteuid();
    user = own == 0 ? SOME_USER : own;
    ck_assert_int_eq(seteuid(user), 0);
    client = socket_for(&dialled, &storage);
    ck_assert_int_eq(seteuid(own), 0);
    ck_assert_int_eq(connect(client, address, sizeof storage), 0);
    accepted = accept(listener, NULL, NULL);
}

START_TEST(the_owner_is_found_until_it_closes)
{
    connect_by(_i);
    uid_t owner = 1;
    ck_assert(socket_owner_find(diag, accepted, &owner));
    ck_assert_uint_eq(owner, user);
    ck_assert_int_eq(shutdown(client, SHUT_WR), 0);
    ck_assert(socket_owner_find(diag, accepted, &owner));
    close(client);
    ck_assert(!socket_owner_find(diag, accepted, &owner));
}
END_TEST

static bool has_ipv6_loopback(void)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    bool bound = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    if (fd >= 0)
        close(fd);
    return bound;
}

int main(void)
{
    TCase *cases = tcase_create("socket_owner");
    tcase_add_loop_test(cases, the_owner_is_found_until_it_closes, 0,
                        has_ipv6_loopback() ? CASES : IPV4_CASES);
    return run_cases("daemon_socket_owner", cases);
}
