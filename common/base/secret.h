/* Secrets, and the keys that are made from them. */
#ifndef BATON_COMMON_BASE_SECRET_H
#define BATON_COMMON_BASE_SECRET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

/* All zeros, which everybody knows, stands for none. */
struct secret {
    uint8_t key[32];
};

/* Both take the same time whatever the keys are. */
bool secret_is_set(const struct secret *secret);
bool secret_equals(const struct secret *secret, const struct secret *other);

struct secret secret_draw(void);

/* Space around the lines, a byte-order mark and the kind of line ends do not count. */
struct secret secret_of_text(const void *text, size_t length);

/* Leaves out what does not count at the text's two ends. */
void secret_trim(const char **text, size_t *length);

/* Neither gives `secret` away: a key for that purpose alone, and a name to tell it from others. */
struct secret secret_derive(const struct secret *secret, const char *purpose);
uint64_t secret_id(const struct secret *secret);

/* Overwrites the key. */
void secret_forget(struct secret *secret);

#endif
