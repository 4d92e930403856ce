/* baton_inject_fault(), and the daemon's own limits on what it is asked. */
#include "common/wire/fault.h"
#include "daemon/faults.h"
#include "tests/unit/client_fake.h"

static struct baton *client;
static struct fake *const member = &fakes[0];
static enum baton_code outcome;

static void open_client_with(uint32_t flags)
{
    fake_start(member, 0);
    struct baton_options chosen = options;
    chosen.flags = flags;
    chosen.node = member->index;
    ck_assert_int_eq(baton_open(&chosen, &client), BATON_OK);
}

static void teardown(void)
{
    baton_close(client);
    client = NULL;
    fakes_teardown();
}

static void *freeze(void *unused)
{
    outcome = baton_inject_fault(client, BATON_FAULT_FREEZE, MAX_FAULT_NS);
    return unused;
}

START_TEST(a_handle_that_may_talk_to_any_member_strikes_none)
{
    open_client_with(0);
    ck_assert_int_eq(baton_inject_fault(client, BATON_FAULT_KILL, 0), BATON_INVALID);
    assert_mentions(baton_message(client), "pinned");
    ck_assert(!fake_has_request(member));
}
END_TEST

START_TEST(bad_arguments_are_not_sent)
{
    open_client_with(BATON_OPEN_PINNED);
    ck_assert_int_eq(baton_inject_fault(NULL, BATON_FAULT_KILL, 0), BATON_INVALID);
    ck_assert_int_eq(baton_inject_fault(client, BATON_FAULT_ISOLATE + 1, 0), BATON_INVALID);
    ck_assert_int_eq(baton_inject_fault(client, BATON_FAULT_KILL, BATON_FOREVER), BATON_INVALID);
    assert_mentions(baton_message(client), "at most 300 seconds");
    ck_assert(!fake_has_request(member));
}
END_TEST

START_TEST(a_member_that_dies_before_its_answer_leaves_the_outcome_unknown)
{
    open_client_with(BATON_OPEN_PINNED);
    pthread_t caller;
    ck_assert_int_eq(pthread_create(&caller, NULL, freeze, NULL), 0);
    struct request request = fake_take(member, REQUEST_FAULT);
    fake_stop(member);
    pthread_join(caller, NULL);
    ck_assert_uint_eq(request.fault.injection, INJECT_FREEZE);
    ck_assert_uint_eq(request.fault.duration_ns, MAX_FAULT_NS);
    ck_assert_int_eq(outcome, BATON_OUTCOME_UNKNOWN);
}
END_TEST

START_TEST(a_daemon_plans_only_one_allowed_fault_of_bounded_length)
{
    struct faults faults = {.allowed = false};
    ck_assert(!faults_plan(&faults, INJECT_KILL, 0));
    faults.allowed = true;
    ck_assert(!faults_plan(&faults, INJECT_FREEZE, MAX_FAULT_NS + 1));
    ck_assert(faults_plan(&faults, INJECT_NONE, 0));
    ck_assert_int_eq(faults.planned, INJECT_NONE);
    ck_assert(faults_plan(&faults, INJECT_FREEZE, MAX_FAULT_NS));
    ck_assert(!faults_plan(&faults, INJECT_KILL, 0));
    ck_assert_int_eq(faults.planned, INJECT_FREEZE);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("inject");
    tcase_add_checked_fixture(cases, fakes_setup, teardown);
    tcase_add_test(cases, a_handle_that_may_talk_to_any_member_strikes_none);
    tcase_add_test(cases, bad_arguments_are_not_sent);
    tcase_add_test(cases, a_member_that_dies_before_its_answer_leaves_the_outcome_unknown);
    tcase_add_test(cases, a_daemon_plans_only_one_allowed_fault_of_bounded_length);
    return run_cases("failover_inject", cases);
}
