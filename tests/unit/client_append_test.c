/* Pipelined appends: their order, their retries, and what is said when they fail. */
#include <poll.h>

#include "tests/unit/client_script.h"

static const struct baton_append_options more = {.size = sizeof more, .flags = BATON_APPEND_MORE};
static char big[BATON_MAX_ENTRY_BYTES + 1];

START_TEST(one_reply_answers_several_appends)
{
    open_on_leader();
    submit("a");
    submit("");
    struct request a = expect_append(first, "a", 0);
    struct request b = expect_append(first, "", 0);
    ck_assert(a.producer != 0 && a.producer == b.producer && a.sequence == 1 && b.sequence == 2);
    fake_answer(first, REPLY_OK, 2, 41);
    expect_outcome("a", BATON_OK, 41);

    const struct baton_receipt *receipt;
    ck_assert_int_eq(baton_collect(client, 0, &receipt), BATON_OK);
    ck_assert(receipt->index == 42 && receipt->epoch == reign(1, 0));
    ck_assert(receipt->producer == a.producer && receipt->sequence == 2);
    ck_assert_int_eq(baton_collect(client, BATON_FOREVER, NULL), BATON_END);
}
END_TEST

START_TEST(a_batch_shows_at_the_flush_and_wakes_the_member)
{
    open_on_leader();
    struct pollfd doorbell = {.fd = fake_session(first)->socket, .events = POLLIN};
    struct baton_append_options synced = more;
    synced.flags |= BATON_APPEND_SYNC;
    ck_assert_int_eq(baton_submit(client, "a", 1, &more, NULL), BATON_OK);
    ck_assert_int_eq(baton_submit(client, "b", 1, &synced, NULL), BATON_OK);
    ck_assert(!fake_has_request(first) && poll(&doorbell, 1, 0) == 0);
    baton_flush(client);
    ck_assert(fake_has_request(first) && poll(&doorbell, 1, 0) == 1);
    expect_append(first, "a", 0);
    expect_append(first, "b", REQUEST_SYNC);
}
END_TEST

START_TEST(an_oversized_entry_takes_no_sequence_number)
{
    open_on_leader();
    ck_assert_int_eq(baton_submit(client, big, sizeof big, NULL, NULL), BATON_TOO_LARGE);
    ck_assert_int_eq(baton_append(client, big, sizeof big, NULL, NULL), BATON_TOO_LARGE);
    assert_mentions(baton_message(client), "1048577 bytes");
    submit("a");
    ck_assert_uint_eq(expect_append(first, "a", 0).sequence, 1);
}
END_TEST

START_TEST(a_full_pipeline_says_so)
{
    open_on_leader();
    for (int i = 0; i < BATON_MAX_IN_FLIGHT; i++)
        submit("a");
    ck_assert_int_eq(baton_submit(client, "b", 1, NULL, NULL), BATON_AGAIN);
    fake_answer(first, REPLY_OK, 1, 1);
    expect_outcome("a", BATON_OK, 1);
    submit("b");
}
END_TEST

START_TEST(refused_appends_are_sent_again_in_order_once_all_are_answered)
{
    open_on_leader();
    submit("a");
    submit("b");
    submit("c");
    expect_append(first, "a", 0);
    expect_append(first, "b", 0);
    expect_append(first, "c", 0);
    fake_answer(first, REPLY_OK, 1, 1);
    fake_answer(first, REPLY_RETRY, 1, 0);
    expect_outcome("a", BATON_OK, 1);
    submit("d");
    expect_nothing_sent(first);

    fake_set_epoch(first, 0);
    fake_answer(first, REPLY_RETRY, 1, 0);
    expect_nothing_sent(first);
    fake_set_epoch(first, reign(2, 0));
    ck_assert_uint_eq(expect_append(first, "b", REQUEST_RESUME).sequence, 2);
    expect_append(first, "c", 0);
    expect_append(first, "d", 0);
    fake_answer(first, REPLY_OK, 3, 2);
    expect_outcome("b", BATON_OK, 2);
    expect_outcome("c", BATON_OK, 3);
    expect_outcome("d", BATON_OK, 4);
}
END_TEST

static size_t fill_big(uint64_t sequence)
{
    size_t length = 300001 + sequence * 7919 % 300000;
    for (size_t i = 0; i < length; i++)
        big[i] = (char)(i % 251 + sequence);
    return length;
}

/* The member frees the queue at once, yet the library must not write over what it may resend. */
START_TEST(payloads_survive_retries_around_the_end_of_a_full_queue)
{
    open_on_leader();
    uint64_t submitted = 0;
    for (uint64_t done = 0; done < 24; done++) {
        while (baton_submit(client, big, fill_big(submitted + 1), NULL, "big") == BATON_OK)
            submitted++;
        for (uint64_t sequence = done + 1; sequence <= submitted; sequence++) {
            struct request request = fake_take(first, REQUEST_APPEND);
            ck_assert_uint_eq(request.sequence, sequence);
            ck_assert_uint_eq(request.length, fill_big(sequence));
            ck_assert(memcmp(fake_payload, big, request.length) == 0);
        }
        fake_answer(first, REPLY_OK, 1, done + 1);
        expect_outcome("big", BATON_OK, done + 1);
        if (baton_submit(client, big, fill_big(submitted + 1), NULL, "big") == BATON_OK)
            ck_assert_uint_eq(fake_take(first, REQUEST_APPEND).sequence, ++submitted);
        fake_answer(first, REPLY_RETRY, submitted - done - 1, 0);
        keep_waiting();
    }
}
END_TEST

START_TEST(what_a_farewell_leaves_unanswered_is_sent_again)
{
    open_on_leader();
    submit("a");
    submit("b");
    submit("c");
    fake_answer(first, REPLY_OK, 1, 1);
    fake_session(first)->page->farewell = 1;
    fake_stop(first);
    expect_outcome("a", BATON_OK, 1);
    fake_start(first, reign(2, 0));
    ck_assert_uint_eq(expect_append(first, "b", 0).sequence, 2);
    expect_append(first, "c", 0);
    fake_answer(first, REPLY_OK, 2, 2);
    expect_outcome("b", BATON_OK, 2);
    expect_outcome("c", BATON_OK, 3);
}
END_TEST

START_TEST(a_size_that_the_member_refuses_stops_nothing_else)
{
    open_on_leader();
    submit("long");
    submit("b");
    fake_answer(first, REPLY_TOO_LARGE, 1, 3);
    fake_answer(first, REPLY_OK, 1, 1);
    expect_outcome("long", BATON_TOO_LARGE, 0);
    assert_mentions(baton_message(client), "4 bytes, and the limit is 3");
    expect_outcome("b", BATON_OK, 1);
}
END_TEST

START_TEST(with_no_leader_nothing_is_sent_and_nothing_is_in_doubt)
{
    options.timeout_ns = SECOND;
    fake_start(first, 0);
    open_client();
    submit("a");
    submit("b");
    expect_outcome("a", BATON_NOT_APPENDED, 0);
    assert_mentions(baton_message(client), "no leader");
    expect_outcome("b", BATON_NOT_APPENDED, 0);
    ck_assert(!fake_has_request(first));
}
END_TEST

START_TEST(a_trim_goes_out_even_with_no_leader)
{
    options.timeout_ns = SECOND;
    fake_start(first, 0);
    open_client();
    ck_assert_int_ne(baton_trim(client, 7), BATON_OK);
    ck_assert_uint_eq(fake_take(first, REQUEST_TRIM).trim.oldest_index, 7);
}
END_TEST

START_TEST(a_timeout_in_the_members_queue_is_unknown)
{
    options.timeout_ns = SECOND;
    open_on_leader();
    uint64_t start_ns = clock_now_ns();
    submit("a");
    expect_outcome("a", BATON_OUTCOME_UNKNOWN, 0);
    ck_assert_uint_ge(clock_now_ns() - start_ns, SECOND);
    assert_mentions(baton_message(client), "did not answer");

    /* A late answer must not be taken for the next append's. */
    fake_answer(first, REPLY_OK, 1, 1);
    submit("b");
    fake_await_sessions(first, 2);
    expect_append(first, "b", 0);
    fake_answer(first, REPLY_OK, 1, 2);
    expect_outcome("b", BATON_OK, 2);
}
END_TEST

START_TEST(an_append_is_not_given_to_a_member_that_died_while_idle)
{
    open_on_both();
    fake_stop(first);
    expect_handle_goes_on(second, 0);
}
END_TEST

START_TEST(refused_appends_outlive_the_member_and_wait_for_its_return)
{
    open_on_leader();
    submit("a");
    fake_set_epoch(first, 0);
    fake_answer(first, REPLY_RETRY, 1, 0);
    fake_stop(first);
    keep_waiting();
    fake_start(first, reign(2, 0));
    expect_append(first, "a", 0);
    fake_answer(first, REPLY_OK, 1, 1);
    expect_outcome("a", BATON_OK, 1);
}
END_TEST

START_TEST(the_handle_drains_before_it_moves_to_a_new_leader)
{
    open_on_both();
    submit("a");
    expect_append(first, "a", 0);
    fake_set_epoch(second, reign(2, 1));
    fake_set_epoch(first, reign(2, 1));
    submit("b");
    expect_nothing_sent(second);
    fake_answer(first, REPLY_RETRY, 1, 0);
    fake_take(second, REQUEST_APPEND);
    ck_assert_str_eq((char *)fake_payload, "a");
    expect_append(second, "b", 0);
}
END_TEST

START_TEST(a_pinned_handle_stays_with_its_follower)
{
    fake_start(first, reign(1, 0));
    fake_start(second, reign(1, 0));
    options.flags = BATON_OPEN_PINNED;
    options.node = 1;
    open_client();
    expect_handle_goes_on(second, 0);
    ck_assert_ptr_null(fake_session(first));
}
END_TEST

static const struct reply garbled[] = {
    {.kind = REPLY_LEADER, .count = 0},
    {.kind = REPLY_LEADER, .count = 2},
    {.kind = REPLY_LEADER, .count = 1, .status = 99},
    {.kind = REPLY_LEADER, .count = 1, .length = 8},
    {.kind = REPLY_STATUS, .count = 1},
    {.kind = 99, .count = 1},
};
#define GARBLED_COUNT ((int)(sizeof garbled / sizeof *garbled))

START_TEST(a_garbled_reply_ends_the_session)
{
    static const uint64_t bad_counters[] = {8, SESSION_QUEUE_BYTES + 8, UINT64_MAX};
    open_on_leader();
    submit("a");
    if (_i < GARBLED_COUNT)
        fake_reply(first, garbled[_i], NULL);
    else
        fake_session(first)->page->replies.produced = bad_counters[_i - GARBLED_COUNT];
    fake_await_sessions(first, 2);
    expect_append(first, "a", 0);
}
END_TEST

START_TEST(the_descriptor_wakes_for_a_reply_and_is_quiet_when_idle)
{
    open_on_both();
    struct pollfd event = {.fd = baton_fd(client), .events = POLLIN};
    submit("a");
    ck_assert_int_eq(baton_collect(client, 0, NULL), BATON_AGAIN);
    ck_assert_uint_eq(fake_session(first)->page->client_asleep, 1);
    fake_answer(first, REPLY_OK, 1, 1);
    ck_assert_int_eq(poll(&event, 1, 0), 1);
    ck_assert_int_eq(baton_collect(client, 0, NULL), BATON_OK);

    fake_stop(first);
    fake_stop(second);
    ck_assert_int_eq(baton_collect(client, 0, NULL), BATON_END);
    ck_assert_int_eq(poll(&event, 1, 20), 0);
    ck_assert_int_eq(baton_fd(client), event.fd);
}
END_TEST

START_TEST(the_descriptor_wakes_for_a_timeout)
{
    options.timeout_ns = SECOND;
    open_on_leader();
    struct pollfd event = {.fd = baton_fd(client), .events = POLLIN};
    submit("a");
    enum baton_code code;
    while ((code = baton_collect(client, 0, NULL)) == BATON_AGAIN)
        ck_assert_int_eq(poll(&event, 1, PATIENCE_NS / MILLISECOND), 1);
    ck_assert_int_eq(code, BATON_OUTCOME_UNKNOWN);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("append");
    tcase_add_checked_fixture(cases, fakes_setup, script_teardown);
    tcase_add_test(cases, one_reply_answers_several_appends);
    tcase_add_test(cases, a_batch_shows_at_the_flush_and_wakes_the_member);
    tcase_add_test(cases, an_oversized_entry_takes_no_sequence_number);
    tcase_add_test(cases, a_full_pipeline_says_so);
    tcase_add_test(cases, refused_appends_are_sent_again_in_order_once_all_are_answered);
    tcase_add_test(cases, payloads_survive_retries_around_the_end_of_a_full_queue);
    tcase_add_test(cases, what_a_farewell_leaves_unanswered_is_sent_again);
    tcase_add_test(cases, a_size_that_the_member_refuses_stops_nothing_else);
    tcase_add_test(cases, with_no_leader_nothing_is_sent_and_nothing_is_in_doubt);
    tcase_add_test(cases, a_trim_goes_out_even_with_no_leader);
    tcase_add_test(cases, a_timeout_in_the_members_queue_is_unknown);
    tcase_add_test(cases, an_append_is_not_given_to_a_member_that_died_while_idle);
    tcase_add_test(cases, refused_appends_outlive_the_member_and_wait_for_its_return);
    tcase_add_test(cases, the_handle_drains_before_it_moves_to_a_new_leader);
    tcase_add_test(cases, a_pinned_handle_stays_with_its_follower);
    tcase_add_loop_test(cases, a_garbled_reply_ends_the_session, 0, GARBLED_COUNT + 3);
    tcase_add_test(cases, the_descriptor_wakes_for_a_reply_and_is_quiet_when_idle);
    tcase_add_test(cases, the_descriptor_wakes_for_a_timeout);
    return run_cases("client_append", cases);
}
