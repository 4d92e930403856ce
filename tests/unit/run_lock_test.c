/* What keeps apart the runs of a command under `baton lead`: a lock, or else another host's name.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/lead/run_lock.h"
#include "tests/unit/runner.h"

static char folder[32];
static char file[64];

static void set_up(void)
{
    (void)snprintf(folder, sizeof folder, "/tmp/baton-lock-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    (void)snprintf(file, sizeof file, "%s/baton-lead-%u", folder, (unsigned)geteuid());
}

static void tear_down(void)
{
    unlink(file);
    rmdir(folder);
}

static struct run_lock lock_for(char *word)
{
    return run_lock_open(folder, (char *[]){word, NULL});
}

START_TEST(a_frozen_holder_is_named_and_a_dead_one_holds_nothing)
{
    struct run_lock lock = lock_for("job");
    struct run_lock other = lock_for("other job");
    pid_t holder = fork();
    ck_assert_int_ge(holder, 0);
    if (holder == 0)
        _exit(run_lock_take(&lock, 0) == 0 ? raise(SIGSTOP) : EXIT_FAILURE);
    ck_assert_int_eq(waitpid(holder, NULL, WUNTRACED), holder);
    pid_t answers[] = {run_lock_take(&lock, 0), run_lock_take(&lock, 1), run_lock_take(&other, 0)};
    kill(holder, SIGKILL);
    ck_assert_int_eq(waitpid(holder, NULL, 0), holder);
    ck_assert_int_eq(answers[0], holder);
    ck_assert(answers[1] == 0 && answers[2] == 0);
    ck_assert_int_eq(run_lock_take(&lock, 0), 0);
}
END_TEST

START_TEST(only_those_that_share_the_file_are_one_host)
{
    struct reservation first = lock_for("job").reservation;
    ck_assert_uint_eq(lock_for("job").reservation.host, first.host);
    ck_assert_int_eq(unlink(file), 0);
    struct reservation later = lock_for("job").reservation;
    ck_assert_uint_eq(later.command, first.command);
    ck_assert_uint_ne(later.host, first.host);
}
END_TEST

START_TEST(a_file_that_others_could_lock_is_not_used)
{
    lock_for("job");
    ck_assert_int_eq(chmod(file, 0644), 0);
    struct run_lock lock = lock_for("job");
    ck_assert_int_eq(lock.fd, -1);
    ck_assert_int_eq(run_lock_take(&lock, 0), 0);
    ck_assert_uint_ne(lock_for("job").reservation.host, lock.reservation.host);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("run_lock");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_frozen_holder_is_named_and_a_dead_one_holds_nothing);
    tcase_add_test(cases, only_those_that_share_the_file_are_one_host);
    tcase_add_test(cases, a_file_that_others_could_lock_is_not_used);
    return run_cases("run_lock", cases);
}
