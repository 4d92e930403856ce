/* The lock that keeps apart one host's runs of a command under `baton lead`. */
#include <check.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/lead/run_lock.h"
#include "tests/unit/runner.h"

static struct run_lock first;
static struct run_lock second;

/* The command's words hold the pid, so that tests which run at once do not meet. */
static void set_up(void)
{
    char word[32];
    (void)snprintf(word, sizeof word, "test-%d", getpid());
    run_lock_init(&first, (char *[]){word, NULL});
    run_lock_init(&second, (char *[]){word, NULL});
}

static void tear_down(void)
{
    run_lock_release(&first);
    run_lock_release(&second);
}

START_TEST(a_waiter_may_ask_any_number_of_times_and_then_gets_the_lock)
{
    ck_assert_int_eq(run_lock_take(&first, 0), 0);
    for (int i = 0; i < 2 * SOMAXCONN; i++)
        ck_assert_int_eq(run_lock_take(&second, 0), getpid());
    run_lock_release(&first);
    ck_assert_int_eq(run_lock_take(&second, 0), 0);
    ck_assert_int_eq(run_lock_take(&first, 0), getpid());
}
END_TEST

START_TEST(each_member_has_a_lock_of_its_own)
{
    ck_assert_int_eq(run_lock_take(&first, 0), 0);
    ck_assert_int_eq(run_lock_take(&second, 0), getpid());
    ck_assert_int_eq(run_lock_take(&second, 1), 0);
}
END_TEST

START_TEST(a_frozen_holder_is_named_and_a_dead_one_holds_nothing)
{
    pid_t holder = fork();
    ck_assert_int_ge(holder, 0);
    if (holder == 0)
        _exit(run_lock_take(&first, 0) == 0 ? raise(SIGSTOP) : EXIT_FAILURE);
    ck_assert_int_eq(waitpid(holder, NULL, WUNTRACED), holder);
    pid_t named = run_lock_take(&second, 0);
    kill(holder, SIGKILL);
    ck_assert_int_eq(waitpid(holder, NULL, 0), holder);
    ck_assert_int_eq(named, holder);
    ck_assert_int_eq(run_lock_take(&second, 0), 0);
}
END_TEST

START_TEST(a_name_that_nobody_listens_on_delays_the_run_but_does_not_prevent_it)
{
    struct sockaddr_un name;
    socklen_t length = sizeof name;
    ck_assert_int_eq(run_lock_take(&first, 0), 0);
    ck_assert_int_eq(getsockname(first.fd, (struct sockaddr *)&name, &length), 0);
    run_lock_release(&first);
    int silent = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(silent, (struct sockaddr *)&name, length), 0);

    pid_t answer = run_lock_take(&second, 0);
    ck_assert_int_eq(answer, RUN_LOCK_AGAIN);
    for (int tries = 0; answer == RUN_LOCK_AGAIN && tries < 100; tries++)
        answer = run_lock_take(&second, 0);
    ck_assert_int_eq(answer, 0);
    close(silent);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("run_lock");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_waiter_may_ask_any_number_of_times_and_then_gets_the_lock);
    tcase_add_test(cases, each_member_has_a_lock_of_its_own);
    tcase_add_test(cases, a_frozen_holder_is_named_and_a_dead_one_holds_nothing);
    tcase_add_test(cases, a_name_that_nobody_listens_on_delays_the_run_but_does_not_prevent_it);
    return run_cases("run_lock", cases);
}
