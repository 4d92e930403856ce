#include "common/base/password.h"

#include <sodium.h>
#include <string.h>

void password_draw(char password[PASSWORD_BYTES])
{
    struct secret drawn = secret_draw();
    sodium_bin2hex(password, PASSWORD_BYTES, drawn.key, (PASSWORD_BYTES - 1) / 2);
    secret_forget(&drawn);
}

struct password_hashes password_hash(const void *password, size_t length)
{
    struct secret root = secret_of_text(password, length);
    struct password_hashes hashes = {.tls_key = secret_derive(&root, "baton user: tls")};
    memcpy(hashes.verifier, secret_derive(&root, "baton user: verifier").key,
           sizeof hashes.verifier);
    secret_forget(&root);
    return hashes;
}

bool password_matches(const struct password_hashes *hashes, const void *password, size_t length)
{
    struct password_hashes given = password_hash(password, length);
    return sodium_memcmp(given.verifier, hashes->verifier, sizeof given.verifier) == 0;
}
