/*
 * A keyring as a file: a line "baton-secret KEY GENERATION FLAGS" for each key, and perhaps
 * "secret-file ID" and "retired ID". It is text, to be copied to other hosts like any secret.
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"
#include "net/keyring.h"

#define KEY_WORD "baton-secret"
#define FILE_WORD "secret-file"
#define RETIRED_WORD "retired"
#define BLANKS " \t\r\n"
#define LEAST_SECRET_BYTES 16

#define REMEDY "make one with: (umask 077; head -c 32 /dev/urandom | base64 > FILE)"

size_t keyring_format(const struct keyring *keyring, char text[KEYRING_TEXT_BYTES])
{
    text[0] = '\0';
    for (const struct key *key = keyring->keys; key < keyring->keys + keyring->count; key++) {
        char digits[2 * sizeof key->secret + 1];
        sodium_bin2hex(digits, sizeof digits, key->secret.key, sizeof key->secret.key);
        text_append(text, KEYRING_TEXT_BYTES, KEY_WORD " %s %" PRIu32 " %" PRIu32 "\n", digits,
                    key->generation, key->flags);
    }
    if (keyring->file_id != 0)
        text_append(text, KEYRING_TEXT_BYTES, FILE_WORD " %" PRIu64 "\n", keyring->file_id);
    if (keyring->retired_id != 0)
        text_append(text, KEYRING_TEXT_BYTES, RETIRED_WORD " %" PRIu64 "\n", keyring->retired_id);
    return strlen(text);
}

static bool take_number(char **rest, uint64_t most, uint64_t *number)
{
    const char *word = strtok_r(NULL, BLANKS, rest);
    if (word == NULL || !text_is_made_of(word, TEXT_DIGITS))
        return false;
    *number = strtoull(word, NULL, 10);
    return *number <= most;
}

static bool take_key(struct keyring *keyring, char **rest)
{
    struct secret secret;
    uint64_t generation = 0;
    uint64_t flags = 0;
    const char *digits = strtok_r(NULL, BLANKS, rest);
    if (keyring->count == KEYRING_KEYS || digits == NULL || strlen(digits) != 2 * sizeof secret ||
        sodium_hex2bin(secret.key, sizeof secret, digits, strlen(digits), NULL, NULL, NULL) != 0 ||
        !take_number(rest, INT32_MAX, &generation) || !take_number(rest, UINT32_MAX, &flags) ||
        keyring_find(keyring, &secret) != NULL)
        return false;
    keyring->keys[keyring->count++] = (struct key){secret, (uint32_t)generation, (uint32_t)flags};
    return true;
}

static bool take_lines(struct keyring *keyring, const char *text, size_t length)
{
    char copy[KEYRING_TEXT_BYTES + 1] = "";
    memcpy(copy, text, length);
    bool is_sound = strlen(copy) == length;
    char *rest = NULL;
    for (const char *word = strtok_r(copy, BLANKS, &rest); is_sound && word != NULL;
         word = strtok_r(NULL, BLANKS, &rest)) {
        if (strcmp(word, FILE_WORD) == 0)
            is_sound = take_number(&rest, UINT64_MAX, &keyring->file_id);
        else if (strcmp(word, RETIRED_WORD) == 0)
            is_sound = take_number(&rest, UINT64_MAX, &keyring->retired_id);
        else
            is_sound = strcmp(word, KEY_WORD) == 0 && take_key(keyring, &rest);
    }
    sodium_memzero(copy, sizeof copy);
    return is_sound && secret_is_set(&keyring->keys[0].secret);
}

/* Somebody's own secret may begin with the same word, but hardly go on with a key. */
static bool is_keyring(const char *text, size_t length)
{
    size_t start = strlen(KEY_WORD " ");
    size_t end = start;
    while (end < length && isxdigit((unsigned char)text[end]))
        end++;
    return (end == length || end - start > sizeof(struct secret)) &&
           memcmp(text, KEY_WORD " ", start) == 0;
}

static int take_text(struct keyring *keyring, const char *text, size_t length, struct error *error)
{
    /* Its bytes could as well be a random secret's. */
    if (text_is_wide(text, length))
        return error_set(error,
                         "is UTF-16 or UTF-32 text, as PowerShell writes it: save it as UTF-8");
    if (length > KEYRING_TEXT_BYTES)
        return error_set(error, "is over %d bytes long; " REMEDY, KEYRING_TEXT_BYTES);
    secret_trim(&text, &length);
    if (length < LEAST_SECRET_BYTES)
        return error_set(error, "is under %d bytes long; " REMEDY, LEAST_SECRET_BYTES);
    if (is_keyring(text, length))
        return take_lines(keyring, text, length)
                   ? 0
                   : error_set(error, "is damaged or cut short: copy it again from a member");
    keyring->keys[keyring->count++].secret = secret_of_text(text, length);
    return 0;
}

int keyring_parse(struct keyring *keyring, const char *text, size_t length, struct error *error)
{
    *keyring = (struct keyring){0};
    int result = take_text(keyring, text, length, error);
    if (result != 0)
        keyring_forget(keyring);
    return result;
}

static int read_keyring(struct keyring *keyring, int fd, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "is not a regular file");
    if ((status.st_mode & S_IRWXO) != 0)
        return error_set(error, "is open to every user: run chmod o= on it");
    char text[KEYRING_TEXT_BYTES + 1];
    ssize_t length = read(fd, text, sizeof text);
    int result = length < 0 ? error_system(error, "cannot be read")
                            : keyring_parse(keyring, text, (size_t)length, error);
    sodium_memzero(text, sizeof text);
    return result;
}

int keyring_load(struct keyring *keyring, const char *what, const char *path, struct error *error)
{
    *keyring = (struct keyring){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        int cause = errno;
        error_system(error, "cannot open %s %s", what, path);
        errno = cause;
        return -1;
    }
    int result = read_keyring(keyring, fd, error);
    close(fd);
    errno = 0;
    return result == 0 ? 0 : error_set(error, "%s %s %s", what, path, error->text);
}
