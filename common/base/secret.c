#include "common/base/secret.h"

#include <sodium.h>
#include <string.h>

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

void secret_trim(const char **text, size_t *length)
{
    for (size_t size; (size = blank_at((const uint8_t *)*text, *length, false)) > 0;
         *length -= size)
        *text += size;
    for (size_t size; (size = blank_at((const uint8_t *)*text, *length, true)) > 0;)
        *length -= size;
}

struct secret secret_of_text(const void *text, size_t length)
{
    const char *trimmed = text;
    secret_trim(&trimmed, &length);
    const uint8_t *bytes = (const uint8_t *)trimmed;
    bool has_lines = is_lines_of_ascii(bytes, length);
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    for (size_t i = 0; i < length;) {
        size_t line_end = has_lines ? line_end_at(bytes + i, length - i) : 0;
        crypto_hash_sha256_update(&state, line_end > 0 ? (const uint8_t *)"\n" : bytes + i, 1);
        i += line_end > 0 ? line_end : 1;
    }
    struct secret secret;
    crypto_hash_sha256_final(&state, secret.key);
    return secret;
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
    /* It fails only for want of a lock, and the kernel's random bytes need none. */
    (void)!sodium_init();
    randombytes_buf(secret.key, sizeof secret.key);
    return secret;
}

struct secret secret_derive(const struct secret *secret, const char *purpose)
{
    struct secret derived;
    crypto_auth_hmacsha256(derived.key, (const uint8_t *)purpose, strlen(purpose), secret->key);
    return derived;
}

uint64_t secret_id(const struct secret *secret)
{
    uint64_t id = 0;
    memcpy(&id, secret_derive(secret, "baton: id").key, sizeof id);
    return id;
}

void secret_forget(struct secret *secret)
{
    sodium_memzero(secret, sizeof *secret);
}
