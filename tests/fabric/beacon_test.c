#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabric/beacon.h"
#include "tests/fabric/scratch.h"

static char path[PATH_MAX];
static struct error error;

static void begin(void)
{
    scratch_begin();
    join_path(path, scratch_folder(), "beacon");
}

static const struct beacon *map_as_peer(void)
{
    int fd = open(path, O_RDONLY);
    const struct beacon *view = mmap(NULL, BEACON_FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    ck_assert(view != MAP_FAILED);
    close(fd);
    return view;
}

static bool copy_shows_crash(const struct beacon *view)
{
    uint64_t copy[BEACON_FILE_BYTES / sizeof(uint64_t)];
    memcpy(copy, view, sizeof copy);
    return beacon_crashed((const struct beacon *)copy);
}

START_TEST(a_beacon_is_private_and_alive_until_it_is_closed)
{
    umask(0);
    struct beacon *beacon = beacon_open(path, &error);
    ck_assert_ptr_nonnull(beacon);
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    ck_assert_uint_eq(status.st_mode & 0777, 0600);

    const struct beacon *view = map_as_peer();
    beacon->beat[5] = 42;
    ck_assert_uint_eq(view->beat[5], 42);
    ck_assert(!beacon_crashed(view) && !copy_shows_crash(view));

    beacon_close(beacon, path);
    ck_assert(beacon_crashed(view) && copy_shows_crash(view));
    ck_assert_int_eq(count_entries(scratch_folder()), 0);
}
END_TEST

START_TEST(a_kill_sets_the_mark_for_good_and_a_freeze_does_not)
{
    pid_t child = fork();
    if (child == 0) {
        if (beacon_open(path, &error))
            raise(SIGSTOP);
        _exit(1);
    }
    int status;
    ck_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    const struct beacon *view = map_as_peer();
    ck_assert(!beacon_crashed(view));

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    ck_assert(beacon_crashed(view) && copy_shows_crash(view));

    struct beacon *successor = beacon_open(path, &error);
    ck_assert_ptr_nonnull(successor);
    ck_assert(beacon_crashed(view) && !beacon_crashed(map_as_peer()));
    beacon_close(successor, path);
}
END_TEST

static void *open_and_return(void *unused)
{
    (void)unused;
    return beacon_open(path, &error);
}

START_TEST(the_end_of_the_owning_thread_is_a_crash)
{
    pthread_t thread;
    void *beacon;
    ck_assert_int_eq(pthread_create(&thread, NULL, open_and_return, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, &beacon), 0);
    ck_assert_ptr_nonnull(beacon);
    ck_assert(beacon_crashed(beacon));
}
END_TEST

START_TEST(a_missing_folder_is_named)
{
    join_path(path, scratch_folder(), "missing/beacon");
    ck_assert_ptr_null(beacon_open(path, &error));
    ck_assert_ptr_nonnull(strstr(error.text, path));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("beacon");
    tcase_add_checked_fixture(cases, begin, scratch_end);
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, a_beacon_is_private_and_alive_until_it_is_closed);
    tcase_add_test(cases, a_kill_sets_the_mark_for_good_and_a_freeze_does_not);
    tcase_add_test(cases, the_end_of_the_owning_thread_is_a_crash);
    tcase_add_test(cases, a_missing_folder_is_named);
    Suite *suite = suite_create("beacon");
    suite_add_tcase(suite, cases);
    return scratch_run(suite);
}
