/* Reading a secret's file, and checking a password. */
#include <check.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/password.h"
#include "net/keyring.h"
#include "tests/unit/runner.h"

#define TEXT "sixteen bytes..."

static char path[64];
static struct keyring keyring;
static struct error error;

static void set_up(void)
{
    (void)snprintf(path, sizeof path, "/tmp/baton-secret-XXXXXX");
    ck_assert_int_eq(close(mkstemp(path)), 0);
}

static void tear_down(void)
{
    (void)remove(path);
}

static int load_bytes(const char *bytes, size_t length)
{
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(bytes, 1, length, file), length);
    ck_assert_int_eq(fclose(file), 0);
    return keyring_load(&keyring, "the file", path, &error);
}

static int load(const char *text)
{
    return load_bytes(text, strlen(text));
}

static bool loaded_is(const char *text, size_t length)
{
    struct secret secret = secret_of_text(text, length);
    return keyring.count == 1 && secret_equals(&keyring.keys[0].secret, &secret);
}

static void expect_refusal(int result, const char *text)
{
    ck_assert_int_eq(result, -1);
    ck_assert_uint_eq(keyring.count, 0);
    ck_assert_msg(strstr(error.text, text) != NULL, "%s", error.text);
}

START_TEST(the_secret_is_the_text_without_the_space_around_it)
{
    ck_assert_int_eq(load(" \t" TEXT "\r\n\n"), 0);
    ck_assert(loaded_is(TEXT, 16));
    ck_assert(!loaded_is(TEXT, 15));
    ck_assert(!loaded_is(TEXT ".", 17));
    ck_assert(!loaded_is("", 0));
}
END_TEST

static const char *const saved[] = {
    TEXT " \n\n\t" TEXT,
    TEXT "\n" TEXT "\n",
    TEXT "\r\n" TEXT "\r\n",
    TEXT "\r" TEXT "\r",
    "\ufeff" TEXT "\r\n" TEXT "\r",
    TEXT "\r\r\n" TEXT,
    "\u200b" TEXT "\n" TEXT "\u00a0\n",
};
#define SAVED (int)(sizeof saved / sizeof *saved)

START_TEST(however_it_is_saved_the_secret_is_the_same)
{
    ck_assert_int_eq(load(saved[_i]), 0);
    for (int i = 0; i < SAVED; i++)
        ck_assert(loaded_is(saved[i], strlen(saved[i])));
    ck_assert(!loaded_is(TEXT TEXT, 32));
}
END_TEST

START_TEST(every_byte_inside_a_binary_secret_counts)
{
    ck_assert_int_eq(load("\xff\xfe\r\n" TEXT), 0);
    ck_assert(loaded_is("\xff\xfe\r\n" TEXT, 20));
    ck_assert(!loaded_is("\xff\xfe\n" TEXT, 19));
}
END_TEST

START_TEST(utf16_is_refused_by_name)
{
    static const char wide[] = "\xff\xfes\0i\0x\0t\0e\0e\0n\0 \0b\0y\0t\0e\0s\0";
    expect_refusal(load_bytes(wide, sizeof wide - 1), "UTF-16");
    expect_refusal(load_bytes(wide + 2, sizeof wide - 3), "UTF-16");
    expect_refusal(load_bytes(wide + 3, sizeof wide - 5), "UTF-16");
}
END_TEST

START_TEST(the_length_is_bounded)
{
    expect_refusal(load(""), "under 16 bytes");
    expect_refusal(load("fifteen bytes..\n"), "under 16 bytes");
    char text[1026] = "";
    memset(text, 'x', 1024);
    ck_assert_int_eq(load(text), 0);
    text[1024] = 'x';
    expect_refusal(load(text), "over 1024 bytes");
}
END_TEST

START_TEST(only_a_regular_file_that_is_closed_to_others_will_do)
{
    ck_assert_int_eq(chmod(path, 0640), 0);
    ck_assert_int_eq(load(TEXT), 0);
    ck_assert_int_eq(chmod(path, 0604), 0);
    expect_refusal(load(TEXT), "chmod o=");
    ck_assert_int_eq(unlink(path), 0);
    expect_refusal(keyring_load(&keyring, "the file", path, &error), "No such file");
    ck_assert_int_eq(mkfifo(path, 0600), 0);
    expect_refusal(keyring_load(&keyring, "the file", path, &error), "not a regular file");
}
END_TEST

static struct keyring two_keys(char text[KEYRING_TEXT_BYTES])
{
    struct keyring made = keyring_without_secret();
    keyring_take_file(&made, &(struct key){.secret = secret_draw()});
    keyring_rotate(&made, secret_draw(), true);
    keyring_format(&made, text);
    return made;
}

START_TEST(a_keyring_comes_back_however_its_copy_is_saved)
{
    char text[KEYRING_TEXT_BYTES];
    struct keyring made = two_keys(text);
    ck_assert_int_eq(load(text), 0);
    ck_assert_mem_eq(&keyring, &made, sizeof made);

    char copy[2 * KEYRING_TEXT_BYTES] = "\ufeff ";
    size_t length = strlen(copy);
    for (const char *at = text; *at != '\0'; at++) {
        if (*at == '\n')
            copy[length++] = '\r';
        copy[length++] = *at;
    }
    ck_assert_int_eq(load(copy), 0);
    ck_assert_mem_eq(&keyring, &made, sizeof made);
}
END_TEST

START_TEST(a_keyring_that_is_cut_short_is_not_taken_for_another_secret)
{
    char text[KEYRING_TEXT_BYTES];
    two_keys(text);
    for (size_t length = 16; length < strlen("baton-secret ") + 64 + strlen(" 2 "); length++)
        expect_refusal(load_bytes(text, length), "cut short");
    ck_assert_int_eq(load("baton-secret for the lab"), 0);
}
END_TEST

START_TEST(a_password_matches_only_its_own_hashes)
{
    char password[PASSWORD_BYTES];
    char other[PASSWORD_BYTES];
    password_draw(password);
    password_draw(other);
    ck_assert_uint_eq(strlen(password), PASSWORD_BYTES - 1);
    struct password_hashes hashes = password_hash(password, strlen(password));
    ck_assert(password_matches(&hashes, password, strlen(password)));
    ck_assert(!password_matches(&hashes, password, strlen(password) - 1));
    ck_assert(!password_matches(&hashes, other, strlen(other)));
    ck_assert(!password_matches(&hashes, hashes.verifier, sizeof hashes.verifier));
    ck_assert(!password_matches(&hashes, hashes.tls_key.key, sizeof hashes.tls_key));
    ck_assert(!password_matches(&(struct password_hashes){0}, "", 0));
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("secret");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_secret_is_the_text_without_the_space_around_it);
    tcase_add_loop_test(tests, however_it_is_saved_the_secret_is_the_same, 0, SAVED);
    tcase_add_test(tests, every_byte_inside_a_binary_secret_counts);
    tcase_add_test(tests, utf16_is_refused_by_name);
    tcase_add_test(tests, the_length_is_bounded);
    tcase_add_test(tests, only_a_regular_file_that_is_closed_to_others_will_do);
    tcase_add_test(tests, a_keyring_comes_back_however_its_copy_is_saved);
    tcase_add_test(tests, a_keyring_that_is_cut_short_is_not_taken_for_another_secret);
    tcase_add_test(tests, a_password_matches_only_its_own_hashes);
    return run_cases("secret", tests);
}
