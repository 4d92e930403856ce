#include "tests/unit/client_script.h"

struct baton *client;
struct fake *const first = &fakes[0];
struct fake *const second = &fakes[1];

void keep_waiting(void)
{
    ck_assert_int_eq(baton_collect(client, MILLISECOND, NULL), BATON_AGAIN);
}

void open_client(void)
{
    ck_assert_int_eq(baton_open(&options, &client), BATON_OK);
    fake_meanwhile = keep_waiting;
}

void open_on_leader(void)
{
    fake_start(first, reign(1, 0));
    open_client();
}

void open_on_both(void)
{
    fake_start(first, reign(1, 0));
    fake_start(second, reign(1, 0));
    ck_assert_int_eq(baton_open(&options, &client), BATON_OK);
    fake_await_sessions(first, 1);
    fake_await_sessions(second, 1);
    fake_meanwhile = keep_waiting;
}

void script_teardown(void)
{
    baton_close(client);
    fakes_teardown();
}

void submit(const char *text)
{
    ck_assert_int_eq(baton_submit(client, text, strlen(text), NULL, (void *)text), BATON_OK);
}

struct request expect_append(struct fake *fake, const char *text, uint16_t flags)
{
    struct request request = fake_take(fake, REQUEST_APPEND);
    ck_assert_str_eq((char *)fake_payload, text);
    ck_assert_uint_eq(request.flags, flags);
    return request;
}

void expect_outcome(const char *text, enum baton_code code, uint64_t index)
{
    const struct baton_receipt *receipt;
    ck_assert_int_eq(baton_collect(client, BATON_FOREVER, &receipt), code);
    ck_assert_str_eq(receipt->context, text);
    ck_assert_uint_eq(receipt->index, index);
}

void expect_nothing_sent(struct fake *fake)
{
    ck_assert_int_eq(baton_collect(client, BRIEF_NS, NULL), BATON_AGAIN);
    ck_assert(!fake_has_request(fake));
}

void expect_handle_goes_on(struct fake *fake, uint16_t flags)
{
    ck_assert_int_eq(baton_collect(client, 0, NULL), BATON_END);
    submit("later");
    expect_append(fake, "later", flags);
    fake_answer(fake, REPLY_OK, 1, 99);
    expect_outcome("later", BATON_OK, 99);
}
