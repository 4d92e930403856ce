#include "common/base/secret.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"

#define MIN_SECRET_BYTES 16
#define MAX_SECRET_BYTES 1024

#define REMEDY "make one with: (umask 077; head -c 32 /dev/urandom | base64 > FILE)"

/* The length of the space, or of the mark that an editor put in unseen, at that end; or zero. */
static size_t blank_at(const uint8_t *text, size_t length, bool at_end)
{
    static const char *const blanks[] = {" ",  "\t",     "\n",     "\v",    "\f",
                                         "\r", "\ufeff", "\u00a0", "\u200b"};
    for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++) {
        size_t size = strlen(blanks[i]);
        if (size <= length && memcmp(at_end ? text + length - size : text, blanks[i], size) == 0)
            return size;
    }
    return 0;
}

static bool is_space(uint8_t byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

/* The length of the space at the start, if a line ends in it; or zero. */
static size_t line_end_at(const uint8_t *text, size_t length)
{
    size_t size = 0;
    while (size < length && is_space(text[size]))
        size++;
    return memchr(text, '\n', size) != NULL || memchr(text, '\r', size) != NULL ? size : 0;
}

static bool is_lines_of_ascii(const uint8_t *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] > '~' || (text[i] < ' ' && !is_space(text[i])))
            return false;
    return true;
}

/* The same key however the text was saved, be it wrapped. Gives how many bytes counted. */
static size_t derive_key(uint8_t key[crypto_hash_sha256_BYTES], const uint8_t *text, size_t length)
{
    for (size_t size; (size = blank_at(text, length, false)) > 0; length -= size)
        text += size;
    for (size_t size; (size = blank_at(text, length, true)) > 0;)
        length -= size;
    bool has_lines = is_lines_of_ascii(text, length);
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    for (size_t i = 0; i < length;) {
        size_t line_end = has_lines ? line_end_at(text + i, length - i) : 0;
        crypto_hash_sha256_update(&state, line_end > 0 ? (const uint8_t *)"\n" : text + i, 1);
        i += line_end > 0 ? line_end : 1;
    }
    crypto_hash_sha256_final(&state, key);
    return length;
}

static int take_text(struct secret *secret, const uint8_t *text, size_t length, const char *path,
                     struct error *error)
{
    /* It could be converted here, but not by a shell that passes the file to redis-cli. */
    if (text_is_wide((const char *)text, length))
        return error_set(error,
                         "the secret_file %s is UTF-16 or UTF-32 text, as PowerShell writes it: "
                         "save it as UTF-8",
                         path);
    if (length > MAX_SECRET_BYTES)
        return error_set(error, "the secret in %s is over %d bytes long; " REMEDY, path,
                         MAX_SECRET_BYTES);
    if (derive_key(secret->key, text, length) < MIN_SECRET_BYTES) {
        secret_forget(secret);
        return error_set(error, "the secret in %s is under %d bytes long; " REMEDY, path,
                         MIN_SECRET_BYTES);
    }
    return 0;
}

static int read_secret(struct secret *secret, int fd, const char *path, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "the secret_file %s is not a regular file", path);
    if ((status.st_mode & S_IRWXO) != 0)
        return error_set(error, "the secret_file %s is open to every user: run chmod o= on it",
                         path);
    uint8_t text[MAX_SECRET_BYTES + 1];
    ssize_t length = read(fd, text, sizeof text);
    int result = length < 0 ? error_system(error, "cannot read the secret_file %s", path)
                            : take_text(secret, text, (size_t)length, path, error);
    sodium_memzero(text, sizeof text);
    return result;
}

int secret_load(struct secret *secret, const char *path, struct error *error)
{
    *secret = (struct secret){0};
    if (sodium_init() < 0)
        return error_set(error, "cannot start libsodium");
    if (path[0] == '\0')
        return 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_system(error, "cannot open the secret_file %s", path);
    int result = read_secret(secret, fd, path, error);
    close(fd);
    return result;
}

bool secret_is_set(const struct secret *secret)
{
    return !sodium_is_zero(secret->key, sizeof secret->key);
}

bool secret_equals(const struct secret *secret, const struct secret *other)
{
    return sodium_memcmp(secret->key, other->key, sizeof secret->key) == 0;
}

struct secret secret_draw(void)
{
    struct secret secret;
    randombytes_buf(secret.key, sizeof secret.key);
    return secret;
}

struct secret secret_of_text(const void *text, size_t length)
{
    struct secret secret;
    derive_key(secret.key, text, length);
    return secret;
}

struct secret secret_derive(const struct secret *secret, const char *purpose)
{
    struct secret derived;
    crypto_auth_hmacsha256(derived.key, (const uint8_t *)purpose, strlen(purpose), secret->key);
    return derived;
}

void secret_forget(struct secret *secret)
{
    sodium_memzero(secret, sizeof *secret);
}

void secret_draw_nonce(uint8_t nonce[SECRET_NONCE_BYTES])
{
    randombytes_buf(nonce, SECRET_NONCE_BYTES);
}

void secret_prove(const struct secret *secret, const char *purpose, const void *transcript,
                  size_t length, uint8_t proof[SECRET_PROOF_BYTES])
{
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, secret->key, sizeof secret->key);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)purpose, strlen(purpose) + 1);
    crypto_auth_hmacsha256_update(&state, transcript, length);
    crypto_auth_hmacsha256_final(&state, proof);
    sodium_memzero(&state, sizeof state);
}

bool secret_checks(const struct secret *secret, const char *purpose, const void *transcript,
                   size_t length, const uint8_t proof[SECRET_PROOF_BYTES])
{
    uint8_t expected[SECRET_PROOF_BYTES];
    secret_prove(secret, purpose, transcript, length, expected);
    return secret_is_set(secret) && sodium_memcmp(expected, proof, sizeof expected) == 0;
}

bool secret_is(const struct secret *secret, const void *password, size_t length)
{
    uint8_t key[sizeof secret->key];
    if (length > MAX_SECRET_BYTES)
        return false;
    derive_key(key, password, length);
    return secret_is_set(secret) && sodium_memcmp(key, secret->key, sizeof key) == 0;
}
