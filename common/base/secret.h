/* The cluster's shared secret, and proofs of knowing it that do not give it away. */
#ifndef BATON_COMMON_BASE_SECRET_H
#define BATON_COMMON_BASE_SECRET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

#define SECRET_NONCE_BYTES 32
#define SECRET_PROOF_BYTES 32

/* All zeros, which everybody knows, stands for none. */
struct secret {
    uint8_t key[32];
};

bool secret_is_set(const struct secret *secret);
bool secret_equals(const struct secret *secret, const struct secret *other);
struct secret secret_draw(void);
struct secret secret_of_text(const void *text, size_t length);

/* One for that purpose alone, which does not give `secret` away. */
struct secret secret_derive(const struct secret *secret, const char *purpose);

/*
 * An empty path gives a secret that is not set. Space around the lines, a byte-order mark and the
 * kind of line ends do not count, here or in a password.
 */
int secret_load(struct secret *secret, const char *path, struct error *error);

/* Overwrites the key. */
void secret_forget(struct secret *secret);

void secret_draw_nonce(uint8_t nonce[SECRET_NONCE_BYTES]);

/*
 * `transcript` must hold a fresh nonce from the side that checks. `purpose` names the prover's
 * part, so that a proof cannot be reflected, or used for something else.
 */
void secret_prove(const struct secret *secret, const char *purpose, const void *transcript,
                  size_t length, uint8_t proof[SECRET_PROOF_BYTES]);

/* Both take the same time whatever is wrong, and are false if the secret is not set. */
bool secret_checks(const struct secret *secret, const char *purpose, const void *transcript,
                   size_t length, const uint8_t proof[SECRET_PROOF_BYTES]);
bool secret_is(const struct secret *secret, const void *password, size_t length);

#endif
