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
    uint64_t version; /* the log's position at the latest change; zero if there is no user */
    uint32_t count;
    uint32_t reserved;
    struct user at[MAX_USERS]; /* by name */
};

/* It is stored and sent without the unused places. */
static inline size_t users_bytes(const struct users *users)
{
    return offsetof(struct users, at) + users->count * sizeof(struct user);
}

static inline struct rights user_rights(const struct user *user)
{
    uint16_t mark;
    memcpy(&mark, user->hashes.verifier, sizeof mark);
    return (struct rights){user->role, user->number, mark != 0 ? mark : 1};
}

/* Letters, digits, and ".-_@", from 1 to 63 of them. */
bool user_name_is_valid(const char *name, size_t length);

/* NULL if there is none. */
const struct user *users_find(const struct users *users, const char *name);

/* False, and `users` is as it was, unless those bytes are exactly a table. */
bool users_decode(struct users *users, struct slice bytes);

/* The table must have room, and lack that name. The user's own number is ignored. */
void users_add(struct users *users, const struct user *user);
void users_remove(struct users *users, const char *name);

/* The values of a REPLY_REFUSED to a REQUEST_USER, beside MACHINE_OLD_LEVEL. */
enum user_refusal {
    USER_EXISTS = 48, /* with another role or password */
    USER_UNKNOWN = 49,
    USER_TOO_MANY = 50,
    USER_OUTDATED = 51, /* the users may have changed since the request's date */
    USER_DAMAGED = 52,  /* the table cannot be read, so only an addition, which begins a new one */
};

struct listed_user {
    char name[USER_NAME_BYTES];
    uint8_t role;
    uint8_t reserved[7];
};

/* The answer to a LOOKUP_USERS. */
struct users_report {
    uint32_t count;
    uint32_t lagging; /* a bit for each live member that has yet to let these users in */
    struct listed_user at[MAX_USERS];
};

#endif
