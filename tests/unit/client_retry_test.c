/* Exactly once: what is sent again and with which numbers, conditions, and batches. */
#include "tests/unit/client_script.h"

static void submit_if(const char *text, uint64_t epoch, uint64_t last)
{
    struct baton_append_options conditions = {.size = sizeof conditions,
                                              .flags = BATON_APPEND_IF_LAST,
                                              .if_epoch = epoch,
                                              .if_last = last};
    ck_assert_int_eq(baton_submit(client, text, strlen(text), &conditions, (void *)text), BATON_OK);
}

static void expect_attempt(struct fake *fake, const char *text, uint64_t sequence,
                           uint32_t unanswered, uint64_t date)
{
    struct request request = fake_take(fake, REQUEST_APPEND);
    ck_assert_str_eq((char *)fake_payload, text);
    ck_assert_uint_eq(request.sequence, sequence);
    ck_assert_uint_eq(request.append.unanswered, unanswered);
    ck_assert_uint_eq(request.append.since, date);
}

START_TEST(only_a_doubtful_append_keeps_its_date)
{
    first->commit = 6;
    open_on_leader();
    submit("done");
    submit("doubtful");
    submit("refused");
    expect_attempt(first, "done", 1, 0, 6);
    expect_attempt(first, "doubtful", 2, 1, 6);
    expect_attempt(first, "refused", 3, 2, 6);
    fake_session(first)->page->commit = 8;
    fake_answer(first, REPLY_OK, 1, 7);
    fake_answer(first, REPLY_UNKNOWN, 1, 0);
    fake_answer(first, REPLY_RETRY, 1, 0);
    expect_outcome("done", BATON_OK, 7);

    expect_attempt(first, "doubtful", 2, 0, 6);
    expect_attempt(first, "refused", 3, 1, 8);
    fake_answer(first, REPLY_OK, 2, 8);
    expect_outcome("doubtful", BATON_OK, 8);
    expect_outcome("refused", BATON_OK, 9);
}
END_TEST

START_TEST(a_success_out_of_turn_is_asked_for_again)
{
    open_on_leader();
    submit("a");
    submit("b");
    expect_attempt(first, "a", 1, 0, 0);
    expect_attempt(first, "b", 2, 1, 0);
    fake_session(first)->page->commit = 2;
    fake_answer(first, REPLY_UNKNOWN, 1, 0);
    fake_answer(first, REPLY_OK, 1, 2);
    expect_attempt(first, "a", 1, 0, 0);
    expect_attempt(first, "b", 2, 1, 0);
}
END_TEST

START_TEST(what_a_dead_member_left_unanswered_goes_to_another)
{
    second->commit = 2;
    open_on_both();
    submit("a");
    submit("b");
    uint64_t producer = expect_append(first, "a", 0).producer;
    fake_answer(first, REPLY_OK, 1, 1);
    fake_stop(first);
    expect_outcome("a", BATON_OK, 1);
    expect_attempt(second, "b", 2, 0, 0);
    fake_answer(second, REPLY_OK, 1, 2);
    expect_outcome("b", BATON_OK, 2);
    ck_assert_uint_eq(baton_latest_receipt(client)->producer, producer);
}
END_TEST

START_TEST(a_frozen_leader_is_left_only_once_there_is_another)
{
    fakes_set_timeout("1s");
    options.timeout_ns = BATON_FOREVER;
    open_on_both();
    submit("a");
    expect_append(first, "a", 0);
    fake_freeze(first);
    ck_assert_int_eq(baton_collect(client, SECOND + 10 * BRIEF_NS, NULL), BATON_AGAIN);
    ck_assert(!fake_has_request(second));
    fake_set_epoch(second, reign(2, 1));
    expect_attempt(second, "a", 1, 0, 0);
}
END_TEST

START_TEST(a_leader_that_is_cut_off_keeps_only_conditional_appends)
{
    open_on_both();
    if (_i == 0)
        submit("a");
    else
        submit_if("a", reign(1, 0), 0);
    fake_take(first, REQUEST_APPEND);
    fake_set_epoch(second, reign(2, 1));
    if (_i == 1) {
        expect_nothing_sent(second);
        fake_answer(first, REPLY_RETRY, 1, 0);
    }
    expect_attempt(second, "a", 1, 0, 0);
    fake_answer(second, _i == 0 ? REPLY_OK : REPLY_WRONG_EPOCH, 1, 0);
    expect_outcome("a", _i == 0 ? BATON_OK : BATON_WRONG_EPOCH, 0);
}
END_TEST

static const enum reply_status refusals[] = {REPLY_WRONG_EPOCH, REPLY_WRONG_LAST, REPLY_FORGOTTEN,
                                             REPLY_TOO_LARGE,   REPLY_INVALID,    REPLY_RETRY};

START_TEST(no_refusal_clears_a_doubt)
{
    options.timeout_ns = SECOND;
    open_on_leader();
    submit("doubtful");
    submit("behind");
    fake_answer(first, REPLY_UNKNOWN, 1, 0);
    fake_answer(first, REPLY_RETRY, 1, 0);
    for (int i = 0; i < 4; i++)
        fake_take(first, REQUEST_APPEND);
    fake_set_epoch(first, 0);
    fake_answer(first, refusals[_i], 1, 5);
    fake_answer(first, REPLY_RETRY, 1, 0);
    expect_outcome("doubtful", BATON_OUTCOME_UNKNOWN, 0);
    assert_mentions(baton_message(client), "member 0 lost the leader");
    assert_mentions(baton_message(client), "; then member 0");
    expect_outcome("behind", BATON_NOT_APPENDED, 0);
}
END_TEST

START_TEST(a_forgotten_producer_starts_from_the_commit_it_is_told)
{
    open_on_leader();
    submit("a");
    expect_attempt(first, "a", 1, 0, 0);
    fake_answer(first, REPLY_FORGOTTEN, 1, 500);
    expect_attempt(first, "a", 1, 0, 500);
    fake_answer(first, REPLY_RETRY, 1, 0);
    expect_attempt(first, "a", 1, 0, 0);
}
END_TEST

START_TEST(a_false_condition_fails_all_that_is_submitted_before_it_is_collected)
{
    first->commit = 9;
    open_on_leader();
    submit("done");
    submit_if("false", reign(1, 0), 3);
    submit("behind");
    expect_append(first, "done", 0);
    struct request request = expect_append(first, "false", REQUEST_IF_LAST);
    ck_assert(request.append.if_epoch == reign(1, 0) && request.append.if_last == 3);
    expect_append(first, "behind", 0);
    fake_answer(first, REPLY_OK, 1, 10);
    fake_answer(first, _i == 0 ? REPLY_WRONG_LAST : REPLY_WRONG_EPOCH, 1, 48);
    fake_answer(first, REPLY_RETRY, 1, 0);
    expect_outcome("done", BATON_OK, 10);
    submit("unaware");
    ck_assert_int_eq(baton_append(client, "x", 1, NULL, NULL), BATON_NOT_APPENDED);

    expect_outcome("false", _i == 0 ? BATON_WRONG_LAST : BATON_WRONG_EPOCH, 0);
    const struct baton_receipt *receipt = baton_latest_receipt(client);
    ck_assert_uint_eq(_i == 0 ? receipt->last : receipt->epoch, 48);
    expect_outcome("behind", BATON_NOT_APPENDED, 0);
    expect_outcome("unaware", BATON_NOT_APPENDED, 0);
    submit("later");
    expect_attempt(first, "later", 6, 0, 9);
}
END_TEST

START_TEST(a_condition_is_judged_only_in_turn)
{
    open_on_leader();
    submit("a");
    submit_if("b", 0, 1);
    expect_attempt(first, "a", 1, 0, 0);
    expect_attempt(first, "b", 2, 1, 1);
    fake_answer(first, REPLY_RETRY, 1, 0);
    fake_answer(first, REPLY_WRONG_LAST, 1, 0);
    expect_attempt(first, "a", 1, 0, 0);
    expect_attempt(first, "b", 2, 1, 1);
}
END_TEST

START_TEST(a_batch_is_one_request_that_outlasts_its_arguments)
{
    static const char packed[] = "\3\0\0\0\0\0\0\0abc\0\0\0\0\0"
                                 "\0\0\0\0\0\0\0";
    open_on_leader();
    struct baton_item items[] = {{"abc", 3}, {NULL, 0}};
    ck_assert_int_eq(baton_submit_batch(client, items, 2, NULL, "two"), BATON_OK);
    items[0].data = "xyz";
    ck_assert_int_eq(baton_submit_batch(client, items, 1, NULL, "one"), BATON_OK);
    for (int attempt = 0; attempt < 2; attempt++) {
        struct request request = fake_take(first, REQUEST_APPEND);
        ck_assert(request.length == sizeof packed && (request.flags & REQUEST_BATCH) != 0);
        ck_assert_mem_eq(fake_payload, packed, sizeof packed);
        ck_assert_uint_eq(fake_take(first, REQUEST_APPEND).sequence, 2);
        fake_answer(first, attempt == 0 ? REPLY_UNKNOWN : REPLY_OK, 2, 5);
    }
    expect_outcome("two", BATON_OK, 5);
    expect_outcome("one", BATON_OK, 7);
}
END_TEST

START_TEST(a_bad_batch_or_condition_is_not_sent)
{
    static struct baton_item items[BATON_MAX_BATCH_ENTRIES + 1];
    open_on_leader();
    ck_assert_int_eq(baton_append_batch(client, items, 0, NULL, NULL), BATON_INVALID);
    ck_assert_int_eq(baton_append_batch(client, items, BATON_MAX_BATCH_ENTRIES + 1, NULL, NULL),
                     BATON_TOO_LARGE);
    items[1].length = 1;
    ck_assert_int_eq(baton_append_batch(client, items, 2, NULL, NULL), BATON_INVALID);
    items[1] = (struct baton_item){fake_payload, SIZE_MAX};
    ck_assert_int_eq(baton_append_batch(client, items, 2, NULL, NULL), BATON_TOO_LARGE);
    items[1].length = BATON_MAX_ENTRY_BYTES - 15;
    ck_assert_int_eq(baton_append_batch(client, items, 2, NULL, NULL), BATON_TOO_LARGE);
    struct baton_append_options unflagged = {.size = sizeof unflagged, .if_last = 1};
    ck_assert_int_eq(baton_append(client, "a", 1, &unflagged, NULL), BATON_INVALID);
    ck_assert(!fake_has_request(first));

    items[1].length--;
    ck_assert_int_eq(baton_submit_batch(client, items, 2, NULL, NULL), BATON_OK);
    ck_assert_uint_eq(fake_take(first, REQUEST_APPEND).length, BATON_MAX_ENTRY_BYTES);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("retry");
    tcase_add_checked_fixture(cases, fakes_setup, script_teardown);
    tcase_add_test(cases, only_a_doubtful_append_keeps_its_date);
    tcase_add_test(cases, a_success_out_of_turn_is_asked_for_again);
    tcase_add_test(cases, what_a_dead_member_left_unanswered_goes_to_another);
    tcase_add_test(cases, a_frozen_leader_is_left_only_once_there_is_another);
    tcase_add_loop_test(cases, a_leader_that_is_cut_off_keeps_only_conditional_appends, 0, 2);
    tcase_add_loop_test(cases, no_refusal_clears_a_doubt, 0, sizeof refusals / sizeof *refusals);
    tcase_add_test(cases, a_forgotten_producer_starts_from_the_commit_it_is_told);
    tcase_add_loop_test(cases, a_false_condition_fails_all_that_is_submitted_before_it_is_collected,
                        0, 2);
    tcase_add_test(cases, a_condition_is_judged_only_in_turn);
    tcase_add_test(cases, a_batch_is_one_request_that_outlasts_its_arguments);
    tcase_add_test(cases, a_bad_batch_or_condition_is_not_sent);
    return run_cases("client_retry", cases);
}
