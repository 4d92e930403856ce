/* The cluster's users, as the log keeps them. */
#ifndef BATON_COMMON_WIRE_USERS_H
#define BATON_COMMON_WIRE_USERS_H

#include "common/base/password.h"
#include "common/wire/access.h"

#define MAX_USERS 255
#define USER_NAME_BYTES 64 /* with its zero byte */

struct user {
    char name[USER_NAME_BYTES];
    struct password_hashes hashes;
    uint8_t role;
    uint8_t number; /* from 1, and no other user's for as long as this one exists */
    uint8_t reserved[6];
};
_Static_assert(sizeof(struct user) == 136, "a stored format");

struct users {
    uint64_t version; /* counts the changes */
    uint32_t count;
    uint32_t reserved;
    struct user at[MAX_USERS];
};

/* It is stored and sent without the unused places. */
static inline size_t users_bytes(const struct users *users)
{
    return offsetof(struct users, at) + users->count * sizeof(struct user);
}

/* Letters, digits, and ".-_@", from 1 to 63 of them. */
bool user_name_is_valid(const char *name, size_t length);

/* NULL if there is none. */
const struct user *users_find(const struct users *users, const char *name);

#endif
