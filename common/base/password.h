/*
 * Users' passwords. Baton draws them, with 192 random bits, so they cannot be guessed and need
 * neither a salt nor a slow hash.
 */
#ifndef BATON_COMMON_BASE_PASSWORD_H
#define BATON_COMMON_BASE_PASSWORD_H

#include "common/base/secret.h"

#define PASSWORD_BYTES 49 /* hexadecimal digits, and a zero byte */

/* Neither gives the password, and neither is enough to log in. */
struct password_hashes {
    uint8_t verifier[32];
    struct secret tls_key; /* by which libbaton knows a member, before it sends the password */
};

void password_draw(char password[PASSWORD_BYTES]);

/* Space around the password does not count, as for a secret. */
struct password_hashes password_hash(const void *password, size_t length);

/* Takes the same time whatever is wrong. */
bool password_matches(const struct password_hashes *hashes, const void *password, size_t length);

#endif
