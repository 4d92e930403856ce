/* That a socket under TLS keeps the promises of net/socket.h. */
#include <check.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdlib.h>

#include "common/base/bounds.h"
#include "net/tls.h"
#include "tests/unit/runner.h"

#define STREAM_BYTES (512 * KIB)
#define SEEDS 40

static struct net_socket caller;
static struct net_socket listener;
static uint8_t bytes[STREAM_BYTES];

static bool secure(const struct secret *callers_key, const struct secret *listeners_key)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    caller = (struct net_socket){.fd = ends[0]};
    listener = (struct net_socket){.fd = ends[1]};
    ck_assert(tls_start_keyed(&caller, callers_key, true));
    ck_assert(tls_start_keyed(&listener, listeners_key, false));
    return tls_handshake(&caller) == TLS_WANTS_INPUT &&
           tls_handshake(&listener) == TLS_WANTS_INPUT && tls_handshake(&caller) == TLS_DONE &&
           tls_handshake(&listener) == TLS_DONE;
}

static void set_up(void)
{
    static const struct secret key = {{1}};
    ck_assert(secure(&key, &key));
}

static void tear_down(void)
{
    socket_close(&caller);
    socket_close(&listener);
}

static bool would_be_reported(const struct net_socket *socket)
{
    return poll(&(struct pollfd){.fd = socket->fd, .events = POLLIN}, 1, 0) == 1 ||
           socket_has_input(socket);
}

static size_t write_some(size_t sent, size_t offered, unsigned *seed)
{
    size_t cut = (size_t)rand_r(seed) % (offered - sent + 1);
    struct iovec parts[] = {
        {bytes + sent, cut}, {NULL, 0}, {bytes + sent + cut, offered - sent - cut}};
    ssize_t length = socket_write(&caller, parts, 3);
    ck_assert_int_ge(length, 0);
    return (size_t)length;
}

/* A short read says that nothing is left, by which the Redis port dates its input. */
static size_t read_some(size_t received, size_t sent, unsigned *seed)
{
    static uint8_t arrived[64 * KIB];
    size_t capacity = 1 + (size_t)rand_r(seed) % (rand_r(seed) % 2 ? 100 : sizeof arrived);
    bool peeks = rand_r(seed) % 4 == 0;
    ssize_t length = socket_read(&listener, arrived, capacity, peeks ? SOCKET_PEEK : SOCKET_TAKE);
    ck_assert_int_ge(length, 0);
    ck_assert_mem_eq(arrived, bytes + received, (size_t)length);
    ck_assert(peeks || (size_t)length == capacity || received + (size_t)length == sent);
    ck_assert(length > 0 || !would_be_reported(&listener));
    return peeks ? 0 : (size_t)length;
}

START_TEST(a_stream_survives_short_writes_and_reads_and_its_input_is_always_reported)
{
    unsigned seed = (unsigned)_i;
    socket_tune(&caller, &(struct socket_tuning){.send_buffer_bytes = 4096 << _i % 4});
    for (size_t i = 0; i < STREAM_BYTES; i++)
        bytes[i] = (uint8_t)rand_r(&seed);
    size_t offered = 0;
    size_t sent = 0;
    for (size_t received = 0; received < STREAM_BYTES;) {
        offered = min_u64(offered + (size_t)rand_r(&seed) % (rand_r(&seed) % 4 ? 200 : 50000),
                          STREAM_BYTES);
        sent += write_some(sent, offered, &seed);
        ck_assert(received == sent || would_be_reported(&listener));
        if (rand_r(&seed) % 2)
            received += read_some(received, sent, &seed);
    }
}
END_TEST

START_TEST(the_end_comes_behind_the_last_bytes_and_a_write_then_raises_no_signal)
{
    ck_assert_int_eq(socket_write(&caller, &(struct iovec){"last", 4}, 1), 4);
    if (_i == 0)
        socket_end_output(&caller);
    socket_close(&caller);
    ck_assert_int_eq(socket_read(&listener, bytes, 100, SOCKET_TAKE), 4);
    ck_assert_int_eq(socket_read(&listener, bytes, 100, SOCKET_TAKE), SOCKET_ENDED);
    ck_assert_int_lt(socket_write(&listener, &(struct iovec){"more", 4}, 1), 0);
}
END_TEST

START_TEST(bytes_that_were_slipped_in_break_it)
{
    static const char record[] = "\27\3\3\0\25twenty-one bytes here";
    ck_assert_int_eq(send(caller.fd, record, sizeof record - 1, 0), sizeof record - 1);
    ck_assert_int_eq(socket_read(&listener, bytes, 100, SOCKET_TAKE), -EPROTO);
    ck_assert_uint_eq(ERR_peek_error(), 0);
}
END_TEST

START_TEST(an_error_that_the_application_has_left_breaks_nothing)
{
    ERR_raise(ERR_LIB_USER, 1);
    ck_assert_int_eq(socket_read(&listener, bytes, 100, SOCKET_TAKE), 0);
    ERR_clear_error();
}
END_TEST

START_TEST(endless_changes_of_key_break_it)
{
    ssize_t result = 0;
    for (int i = 0; i < 100 && result == 0; i++) {
        ck_assert(SSL_key_update(tls_session(&caller), SSL_KEY_UPDATE_NOT_REQUESTED));
        ck_assert_int_eq(SSL_do_handshake(tls_session(&caller)), 1);
        result = socket_read(&listener, bytes, 100, SOCKET_TAKE);
        ck_assert(result == 0 || i > 10);
    }
    ck_assert_int_eq(result, -EPROTO);
}
END_TEST

START_TEST(only_its_two_ends_share_an_exported_key)
{
    struct secret keys[3];
    ck_assert(tls_export(&caller, "a", &keys[0]) && tls_export(&listener, "a", &keys[1]));
    tear_down();
    set_up();
    ck_assert(tls_export(&caller, "a", &keys[2]));
    ck_assert(secret_equals(&keys[0], &keys[1]) && !secret_equals(&keys[0], &keys[2]));
}
END_TEST

START_TEST(another_key_fails)
{
    tear_down();
    ck_assert(!secure(&(struct secret){{1}}, &(struct secret){{2}}));
    ck_assert_ptr_nonnull(tls_failure(&listener));
    ck_assert_int_eq(tls_handshake(&caller), TLS_FAILED);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("tls");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(
        tests, a_stream_survives_short_writes_and_reads_and_its_input_is_always_reported, 0, SEEDS);
    tcase_add_loop_test(
        tests, the_end_comes_behind_the_last_bytes_and_a_write_then_raises_no_signal, 0, 2);
    tcase_add_test(tests, bytes_that_were_slipped_in_break_it);
    tcase_add_test(tests, an_error_that_the_application_has_left_breaks_nothing);
    tcase_add_test(tests, endless_changes_of_key_break_it);
    tcase_add_test(tests, only_its_two_ends_share_an_exported_key);
    tcase_add_test(tests, another_key_fails);
    return run_cases("tls", tests);
}
