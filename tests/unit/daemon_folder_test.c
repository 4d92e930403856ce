/* A member's folders: what is made, what is refused, and the lock. */
#include <check.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/files/folders.h"
#include "storage/folder.h"
#include "tests/unit/runner.h"

#define STRANGER 54321

static char root[64];
static struct error error;

static void set_up(void)
{
    (void)snprintf(root, sizeof root, "/tmp/baton-folder-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(root));
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void tear_down(void)
{
    ck_assert_int_eq(nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS), 0);
}

/* Good until the next call. */
static const char *at(const char *name)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    return path;
}

static unsigned mode_of(const char *name)
{
    struct stat status;
    ck_assert_int_eq(stat(at(name), &status), 0);
    return status.st_mode & ALLPERMS;
}

static void prepare(const char *name, mode_t mode)
{
    ck_assert_int_eq(mkdir(at(name), 0), 0);
    ck_assert_int_eq(chmod(at(name), mode), 0);
}

static void expect_refusal(const char *name, const char *text)
{
    ck_assert_int_eq(folder_make(at(name), &error), -1);
    ck_assert_msg(strstr(error.text, text) != NULL, "%s", error.text);
}

START_TEST(missing_folders_are_made_private)
{
    ck_assert_int_eq(folder_make(at("a//b/node-0/"), &error), 0);
    ck_assert_uint_eq(mode_of("a"), 0700);
    ck_assert_uint_eq(mode_of("a/b/node-0"), 0700);

    ck_assert_int_eq(folder_make_reachable(at("a/c/node-0/"), &error), 0);
    ck_assert_uint_eq(mode_of("a"), 0700);
    ck_assert_uint_eq(mode_of("a/c"), 0711);
    ck_assert_uint_eq(mode_of("a/c/node-0"), 0700);
}
END_TEST

START_TEST(only_the_members_own_folder_is_tightened)
{
    prepare("a", 0755);
    prepare("a/node-0", 0755);
    prepare("a/node-0/inside", 0777);
    ck_assert_int_eq(symlink("..", at("a/node-0/link")), 0);
    ck_assert_int_eq(folder_make(at("a/node-0"), &error), 0);
    ck_assert_int_eq(folders_make_private(at("a/node-0"), &error), 0);
    ck_assert_uint_eq(mode_of("a"), 0755);
    ck_assert_uint_eq(mode_of("a/node-0"), 0700);
    ck_assert_uint_eq(mode_of("a/node-0/inside"), 0700);
}
END_TEST

START_TEST(links_are_followed_and_the_way_behind_them_is_checked)
{
    prepare("a", 0700);
    prepare("a/b", 0700);
    ck_assert_int_eq(symlink("../a/./b/", at("a/relative")), 0);
    char target[PATH_MAX];
    (void)snprintf(target, sizeof target, "%s", at("a/relative"));
    ck_assert_int_eq(symlink(target, at("absolute")), 0);
    ck_assert_int_eq(folder_make(at("absolute/node-0"), &error), 0);
    ck_assert_uint_eq(mode_of("a/b/node-0"), 0700);

    ck_assert_int_eq(chmod(at("a"), 0777), 0);
    expect_refusal("absolute/node-0", "any user could replace");
}
END_TEST

START_TEST(a_link_to_nowhere_is_refused)
{
    ck_assert_int_eq(symlink("unmounted", at("a")), 0);
    expect_refusal("a/node-0", "cannot follow the link");
    ck_assert_int_ne(access(at("unmounted"), F_OK), 0);
    ck_assert_int_eq(symlink("loop", at("loop")), 0);
    expect_refusal("loop/node-0", "cannot follow the link");
}
END_TEST

START_TEST(a_shared_parent_must_be_sticky)
{
    prepare("a", 0777);
    expect_refusal("a/node-0", "chmod +t");
    ck_assert_int_eq(chmod(at("a"), 01777), 0);
    ck_assert_int_eq(folder_make(at("a/node-0"), &error), 0);
}
END_TEST

START_TEST(a_folder_open_to_all_is_refused)
{
    prepare("node-0", 01777);
    expect_refusal("node-0", "any user can write");
}
END_TEST

START_TEST(a_file_in_the_way_is_refused)
{
    ck_assert_int_eq(mknod(at("a"), S_IFREG | 0600, 0), 0);
    expect_refusal("a", "is not a folder");
    expect_refusal("a/node-0", "Not a directory");
}
END_TEST

START_TEST(what_another_user_put_there_is_refused)
{
    prepare("node-0", 0700);
    ck_assert_int_eq(chown(at("node-0"), STRANGER, STRANGER), 0);
    expect_refusal("node-0", "belongs to user 54321");

    prepare("shm", 01777);
    ck_assert_int_eq(symlink(root, at("shm/baton")), 0);
    ck_assert_int_eq(lchown(at("shm/baton"), STRANGER, STRANGER), 0);
    expect_refusal("shm/baton/node-1", "belongs to user 54321");
    ck_assert_int_ne(access(at("node-1"), F_OK), 0);

    ck_assert_int_eq(symlink("shm/baton", at("our-link")), 0);
    expect_refusal("our-link/node-1", "belongs to user 54321");

    prepare("shm/ours", 0755);
    prepare("shm/ours/theirs", 0755);
    ck_assert_int_eq(chown(at("shm/ours/theirs"), STRANGER, STRANGER), 0);
    expect_refusal("shm/ours/theirs/node-1", "belongs to user 54321");
    ck_assert_int_eq(folders_make_private(at("shm/ours"), &error), -1);
    ck_assert_ptr_nonnull(strstr(error.text, "theirs belongs to user 54321"));
}
END_TEST

START_TEST(the_lock_names_its_holder)
{
    int held = folder_lock(root, &error);
    ck_assert_int_ge(held, 0);
    ck_assert_int_eq(folder_lock(root, &error), -1);
    char holder[32];
    (void)snprintf(holder, sizeof holder, "(pid %d)", getpid());
    ck_assert_ptr_nonnull(strstr(error.text, holder));
    close(held);
    ck_assert_int_ge(folder_lock(root, &error), 0);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("folder");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, missing_folders_are_made_private);
    tcase_add_test(tests, only_the_members_own_folder_is_tightened);
    tcase_add_test(tests, links_are_followed_and_the_way_behind_them_is_checked);
    tcase_add_test(tests, a_link_to_nowhere_is_refused);
    tcase_add_test(tests, a_shared_parent_must_be_sticky);
    tcase_add_test(tests, a_folder_open_to_all_is_refused);
    tcase_add_test(tests, a_file_in_the_way_is_refused);
    tcase_add_test(tests, the_lock_names_its_holder);
    if (geteuid() == 0)
        tcase_add_test(tests, what_another_user_put_there_is_refused);
    else
        puts("skipped: only root can make another user's folder");
    return run_cases("daemon_folder", tests);
}
