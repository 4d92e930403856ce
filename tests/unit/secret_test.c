/* Reading the secret's file, and what proofs and passwords depend on. */
#include <check.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/secret.h"
#include "tests/unit/runner.h"

#define TEXT "sixteen bytes..."

static char path[64];
static struct secret secret;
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
    return secret_load(&secret, path, &error);
}

static int load(const char *text)
{
    return load_bytes(text, strlen(text));
}

static void expect_refusal(int result, const char *text)
{
    ck_assert_int_eq(result, -1);
    ck_assert(!secret_is_set(&secret));
    ck_assert_msg(strstr(error.text, text) != NULL, "%s", error.text);
}

START_TEST(the_password_is_the_text_without_the_space_around_it)
{
    ck_assert_int_eq(load(" \t" TEXT "\r\n\n"), 0);
    ck_assert(secret_is(&secret, TEXT, 16));
    ck_assert(!secret_is(&secret, TEXT, 15));
    ck_assert(!secret_is(&secret, TEXT ".", 17));
    ck_assert(!secret_is(&secret, "", 0));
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

START_TEST(however_it_is_saved_the_secret_and_the_password_are_the_same)
{
    ck_assert_int_eq(load(saved[_i]), 0);
    for (int i = 0; i < SAVED; i++)
        ck_assert(secret_is(&secret, saved[i], strlen(saved[i])));
    ck_assert(!secret_is(&secret, TEXT TEXT, 32));
}
END_TEST

START_TEST(every_byte_inside_a_binary_secret_counts)
{
    ck_assert_int_eq(load("\xff\xfe\r\n" TEXT), 0);
    ck_assert(secret_is(&secret, "\xff\xfe\r\n" TEXT, 20));
    ck_assert(!secret_is(&secret, "\xff\xfe\n" TEXT, 19));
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
    expect_refusal(secret_load(&secret, path, &error), "No such file");
    ck_assert_int_eq(mkfifo(path, 0600), 0);
    expect_refusal(secret_load(&secret, path, &error), "not a regular file");
}
END_TEST

START_TEST(a_proof_fits_one_secret_purpose_and_transcript)
{
    uint8_t proof[SECRET_PROOF_BYTES];
    ck_assert_int_eq(load(TEXT), 0);
    secret_prove(&secret, "ab", "cd", 2, proof);
    ck_assert(secret_checks(&secret, "ab", "cd", 2, proof));
    ck_assert(!secret_checks(&secret, "ax", "cd", 2, proof));
    ck_assert(!secret_checks(&secret, "ab", "cx", 2, proof));
    ck_assert(!secret_checks(&secret, "a", "bcd", 3, proof));
    for (size_t i = 0; i < sizeof proof; i++) {
        proof[i] ^= 1;
        ck_assert(!secret_checks(&secret, "ab", "cd", 2, proof));
        proof[i] ^= 1;
    }
    ck_assert_int_eq(load(TEXT "!"), 0);
    ck_assert(!secret_checks(&secret, "ab", "cd", 2, proof));
}
END_TEST

START_TEST(nothing_matches_a_secret_that_is_not_set)
{
    uint8_t proof[SECRET_PROOF_BYTES];
    ck_assert_int_eq(secret_load(&secret, "", &error), 0);
    secret_prove(&secret, "ab", "cd", 2, proof);
    ck_assert(!secret_checks(&secret, "ab", "cd", 2, proof));

    ck_assert_int_eq(load(TEXT), 0);
    secret_forget(&secret);
    ck_assert(!secret_is(&secret, TEXT, 16));
    ck_assert_mem_eq(secret.key, (uint8_t[sizeof secret.key]){0}, sizeof secret.key);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("secret");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_password_is_the_text_without_the_space_around_it);
    tcase_add_loop_test(tests, however_it_is_saved_the_secret_and_the_password_are_the_same, 0,
                        SAVED);
    tcase_add_test(tests, every_byte_inside_a_binary_secret_counts);
    tcase_add_test(tests, utf16_is_refused_by_name);
    tcase_add_test(tests, the_length_is_bounded);
    tcase_add_test(tests, only_a_regular_file_that_is_closed_to_others_will_do);
    tcase_add_test(tests, a_proof_fits_one_secret_purpose_and_transcript);
    tcase_add_test(tests, nothing_matches_a_secret_that_is_not_set);
    return run_cases("secret", tests);
}
