/* Leadership events: when a watcher says that its member leads, and when it takes that back. */
#include <poll.h>

#include "tests/unit/client_fake.h"

static struct baton_watcher *watcher;
static const struct baton_leadership *state;
static struct fake *const own = &fakes[0];

static void keep_waiting(void)
{
    ck_assert_int_eq(baton_watcher_next(watcher, MILLISECOND, &state), BATON_AGAIN);
}

static void open_pinned(void)
{
    options.flags = BATON_OPEN_PINNED;
    ck_assert_int_eq(baton_watcher_open(&options, &watcher), BATON_OK);
    fake_meanwhile = keep_waiting;
}

static void teardown(void)
{
    baton_watcher_close(watcher);
    fakes_teardown();
}

/* Waits as an event loop does. */
static void expect_state(int leader, uint64_t epoch, uint64_t flags)
{
    struct pollfd event = {.fd = baton_watcher_fd(watcher), .events = POLLIN};
    enum baton_code code;
    while ((code = baton_watcher_next(watcher, 0, &state)) == BATON_AGAIN)
        ck_assert_int_eq(poll(&event, 1, PATIENCE_NS / MILLISECOND), 1);
    ck_assert_int_eq(code, BATON_OK);
    ck_assert_int_eq(state->leader, leader);
    ck_assert_uint_eq(state->epoch, epoch);
    ck_assert_uint_eq(state->flags, flags);
    ck_assert_uint_eq(state->fence, flags == BATON_LEADS_HERE ? epoch : BATON_NO_EPOCH);
}

static void confirm(uint64_t round)
{
    fake_take(own, REQUEST_BARRIER);
    fake_answer(own, REPLY_OK, 1, 7);
    expect_state(0, reign(round, 0), BATON_LEADS_HERE);
    ck_assert_uint_eq(state->commit, 7);
}

START_TEST(each_epoch_of_its_own_member_needs_a_majority)
{
    fake_start(own, reign(1, 0));
    open_pinned();
    confirm(1);
    fake_set_epoch(own, reign(2, 0));
    expect_state(BATON_NOBODY, 0, 0);
    confirm(2);
    fake_set_epoch(own, reign(3, 1));
    expect_state(1, reign(3, 1), 0);
    ck_assert_int_eq(baton_watcher_next(watcher, BRIEF_NS, &state), BATON_AGAIN);
    ck_assert(!fake_has_request(own));
}
END_TEST

START_TEST(a_deposed_leader_that_does_not_know_it_is_not_believed)
{
    fake_start(own, reign(1, 0));
    open_pinned();
    fake_take(own, REQUEST_BARRIER);
    fake_reply(own, (struct reply){.kind = REPLY_LEADER, .count = 1, .epoch = reign(2, 1)}, NULL);
    expect_state(BATON_NOBODY, 0, 0);
    fake_set_epoch(own, reign(2, 1));
    expect_state(1, reign(2, 1), 0);
}
END_TEST

START_TEST(contact_is_lost_with_a_dead_or_hung_member)
{
    fakes_set_timeout("1s");
    fake_start(own, reign(1, 0));
    open_pinned();
    confirm(1);
    (_i == 0 ? fake_stop : fake_freeze)(own);
    expect_state(BATON_NOBODY, 0, BATON_NO_CONTACT);
    assert_mentions(baton_watcher_message(watcher), _i == 0 ? "node-0" : "stopped responding");
}
END_TEST

START_TEST(a_watcher_waits_for_its_member_to_start)
{
    open_pinned();
    expect_state(BATON_NOBODY, 0, BATON_NO_CONTACT);
    fake_start(own, reign(1, 1));
    ck_assert_int_eq(baton_watcher_next(watcher, BATON_FOREVER, &state), BATON_OK);
    ck_assert(state->leader == 1 && state->flags == 0);
}
END_TEST

START_TEST(a_page_that_is_still_blank_is_not_taken_for_news)
{
    fake_start(own, 0);
    open_pinned();
    fake_freeze(own);
    fake_session(own)->page->pulse = 0;
    ck_assert_int_eq(baton_watcher_next(watcher, BRIEF_NS, &state), BATON_AGAIN);
    fake_session(own)->page->pulse = 1;
    expect_state(BATON_NOBODY, 0, 0);
}
END_TEST

START_TEST(nor_is_the_blank_page_of_a_leader_that_a_follower_names)
{
    fake_start(own, 0);
    fake_start(&fakes[1], 0);
    ck_assert_int_eq(baton_watcher_open(&options, &watcher), BATON_OK);
    fake_await_sessions(own, 1);
    fake_await_sessions(&fakes[1], 1);
    fake_freeze(own);
    fake_session(own)->page->pulse = 0;
    fake_set_epoch(&fakes[1], reign(1, 0));
    ck_assert_int_eq(baton_watcher_next(watcher, BRIEF_NS, &state), BATON_AGAIN);
    fake_set_epoch(own, reign(1, 0));
    fake_meanwhile = keep_waiting;
    confirm(1);
}
END_TEST

START_TEST(a_follower_cannot_vouch_for_a_leader_on_this_host)
{
    fake_start(&fakes[1], reign(1, 0));
    ck_assert_int_eq(baton_watcher_open(&options, &watcher), BATON_OK);
    expect_state(BATON_NOBODY, 0, 0);
    fake_meanwhile = keep_waiting;
    fake_start(own, reign(1, 0));
    confirm(1);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("watch");
    tcase_add_checked_fixture(cases, fakes_setup, teardown);
    tcase_add_test(cases, each_epoch_of_its_own_member_needs_a_majority);
    tcase_add_test(cases, a_deposed_leader_that_does_not_know_it_is_not_believed);
    tcase_add_loop_test(cases, contact_is_lost_with_a_dead_or_hung_member, 0, 2);
    tcase_add_test(cases, a_watcher_waits_for_its_member_to_start);
    tcase_add_test(cases, a_page_that_is_still_blank_is_not_taken_for_news);
    tcase_add_test(cases, nor_is_the_blank_page_of_a_leader_that_a_follower_names);
    tcase_add_test(cases, a_follower_cannot_vouch_for_a_leader_on_this_host);
    return run_cases("client_watch", cases);
}
