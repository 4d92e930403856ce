/* Changes of users when attempts go unanswered, and what each call makes of a denial. */
#include "common/wire/users.h"
#include "tests/unit/client_fake.h"

static struct baton *client;
static struct fake *const member = &fakes[0];

/* The calls block, so they run on a thread of their own while the test plays the member. */
static pthread_t caller;
static enum baton_code (*call)(void);
static enum baton_code outcome;
static char password[BATON_PASSWORD_BYTES];

static void *run_call(void *unused)
{
    outcome = call();
    return unused;
}

static void begin(enum baton_code (*chosen)(void))
{
    call = chosen;
    ck_assert_int_eq(pthread_create(&caller, NULL, run_call, NULL), 0);
}

static void expect_outcome(enum baton_code code)
{
    pthread_join(caller, NULL);
    ck_assert_msg(outcome == code, "%d: %s", outcome, baton_message(client));
}

static void setup(void)
{
    fakes_setup();
    fake_start(member, reign(1, 0));
    options.flags = BATON_OPEN_PINNED;
    ck_assert_int_eq(baton_open(&options, &client), BATON_OK);
}

static void teardown(void)
{
    baton_close(client);
    fakes_teardown();
}

static enum baton_code add_user(void)
{
    return baton_add_user(client, "al", BATON_USER_WRITE, password);
}

static enum baton_code remove_user(void)
{
    return baton_remove_user(client, "al");
}

static void give_date(uint64_t position)
{
    fake_take(member, REQUEST_MACHINE);
    fake_answer(member, REPLY_OK, 1, position);
}

static void answer_change(uint64_t since, enum reply_status status, uint64_t value)
{
    ck_assert_uint_eq(fake_take(member, REQUEST_USER).user_change.since, since);
    fake_answer(member, status, 1, value);
}

static void report_lagging(uint32_t lagging)
{
    struct users_report report = {.lagging = lagging};
    struct reply reply = {.length = sizeof report, .kind = REPLY_LOOKUP};
    reply.tag = fake_take(member, REQUEST_LOOKUP).sequence;
    fake_reply(member, reply, &report);
}

START_TEST(an_addition_sends_hashes_and_waits_for_every_member)
{
    begin(add_user);
    give_date(100);
    answer_change(100, REPLY_REFUSED, USER_OUTDATED);
    give_date(200);
    answer_change(200, REPLY_OK, 300);
    struct user sent;
    memcpy(&sent, fake_payload, sizeof sent);
    report_lagging(2);
    report_lagging(0);
    expect_outcome(BATON_OK);
    ck_assert(sent.role == USER_WRITE && strcmp(sent.name, "al") == 0);
    ck_assert(password_matches(&sent.hashes, password, strlen(password)));
    ck_assert_ptr_null(memmem(&sent, sizeof sent, password, 8));
}
END_TEST

START_TEST(an_addition_that_may_have_been_undone_takes_no_new_date)
{
    begin(add_user);
    give_date(100);
    answer_change(100, REPLY_UNKNOWN, 0);
    answer_change(100, REPLY_REFUSED, USER_OUTDATED);
    expect_outcome(BATON_OUTCOME_UNKNOWN);
    ck_assert(password[0] != '\0' && !fake_has_request(member));
}
END_TEST

START_TEST(a_removal_that_finds_nobody_may_have_been_why)
{
    begin(remove_user);
    give_date(100);
    answer_change(100, REPLY_UNKNOWN, 0);
    answer_change(100, REPLY_REFUSED, USER_UNKNOWN);
    report_lagging(0);
    expect_outcome(BATON_OK);
}
END_TEST

static void deny(enum request_kind kind, enum user_role needed)
{
    struct reply reply = {
        .kind = reply_kind_for(kind), .status = REPLY_DENIED, .count = 1, .value = needed};
    reply.tag = fake_take(member, kind).sequence;
    fake_reply(member, reply, NULL);
}

static enum baton_code append(void)
{
    return baton_append(client, "x", 1, NULL, NULL);
}

static enum baton_code trim(void)
{
    return baton_trim(client, 1);
}

static enum baton_code transfer(void)
{
    return baton_transfer(client, 1, NULL);
}

static enum baton_code remove_member(void)
{
    return baton_remove_member(client, 1);
}

static enum baton_code drop_machine(void)
{
    return baton_drop_machine(client, "m");
}

static enum baton_code plan_recovery(void)
{
    return baton_plan_recovery(client, NULL);
}

static enum baton_code inject_fault(void)
{
    return baton_inject_fault(client, BATON_FAULT_KILL, 0);
}

static enum baton_code get_status(void)
{
    const struct baton_status *status;
    return baton_get_status(client, &status);
}

static const struct {
    enum baton_code (*call)(void);
    enum request_kind kind;
    enum user_role needed;
    const char *words;
} denials[] = {
    {append, REQUEST_APPEND, USER_WRITE, "role write or admin; not appended"},
    {trim, REQUEST_TRIM, USER_ADMIN, "role admin"},
    {transfer, REQUEST_TRANSFER, USER_ADMIN, "role admin"},
    {remove_member, REQUEST_REMOVE_MEMBER, USER_ADMIN, "role admin"},
    {drop_machine, REQUEST_MACHINE, USER_ADMIN, "role admin"},
    {plan_recovery, REQUEST_RECOVER, USER_ADMIN, "role admin"},
    {inject_fault, REQUEST_FAULT, USER_ADMIN, "role admin"},
    {get_status, REQUEST_STATUS, USER_READ, "role read"},
};

START_TEST(a_denial_is_final_and_names_the_role)
{
    begin(denials[_i].call);
    deny(denials[_i].kind, denials[_i].needed);
    expect_outcome(BATON_DENIED);
    assert_mentions(baton_message(client), denials[_i].words);
    ck_assert(!fake_has_request(member));
}
END_TEST

START_TEST(each_append_in_a_pipeline_is_denied)
{
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(baton_submit(client, "x", 1, NULL, NULL), BATON_OK);
    for (int i = 0; i < 3; i++)
        deny(REQUEST_APPEND, USER_WRITE);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(baton_collect(client, PATIENCE_NS, NULL), BATON_DENIED);
    ck_assert_int_eq(baton_collect(client, 0, NULL), BATON_END);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("users");
    tcase_add_checked_fixture(cases, setup, teardown);
    tcase_add_test(cases, an_addition_sends_hashes_and_waits_for_every_member);
    tcase_add_test(cases, an_addition_that_may_have_been_undone_takes_no_new_date);
    tcase_add_test(cases, a_removal_that_finds_nobody_may_have_been_why);
    tcase_add_loop_test(cases, a_denial_is_final_and_names_the_role, 0,
                        sizeof denials / sizeof *denials);
    tcase_add_test(cases, each_append_in_a_pipeline_is_denied);
    return run_cases("client_users", cases);
}
