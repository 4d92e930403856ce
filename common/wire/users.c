#include "common/wire/users.h"

bool user_name_is_valid(const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (name[i] != '@' && !machine_name_is_valid(&name[i], 1))
            return false;
    }
    return length > 0 && length < USER_NAME_BYTES;
}

const struct user *users_find(const struct users *users, const char *name)
{
    for (size_t i = 0; i < users->count; i++) {
        if (strcmp(users->at[i].name, name) == 0)
            return &users->at[i];
    }
    return NULL;
}

static bool is_stored_user(struct slice bytes)
{
    struct user user;
    slice_copy(&user, bytes);
    return user_name_is_valid(user.name, strnlen(user.name, sizeof user.name)) &&
           user.role != USER_NOBODY && user.role <= USER_ADMIN && user.number != 0;
}

bool users_decode(struct users *users, struct slice bytes)
{
    size_t length = slice_length(bytes);
    size_t head = offsetof(struct users, at);
    uint32_t count;
    if (length < head)
        return false;
    slice_copy(&count, slice_part(bytes, offsetof(struct users, count), sizeof count));
    if (count > MAX_USERS || length != head + count * sizeof(struct user))
        return false;
    for (size_t at = head; at < length; at += sizeof(struct user)) {
        if (!is_stored_user(slice_part(bytes, at, sizeof(struct user))))
            return false;
    }
    slice_copy(users, bytes);
    return true;
}

/* What a removed user leaves behind under its number then seldom passes to another. */
static uint8_t free_number(const struct users *users, const char *name)
{
    bool is_taken[MAX_USERS + 1] = {false};
    for (size_t i = 0; i < users->count; i++)
        is_taken[users->at[i].number] = true;
    uint64_t number = checksum_of(name, strlen(name), 0) % MAX_USERS + 1;
    while (is_taken[number])
        number = number % MAX_USERS + 1;
    return (uint8_t)number;
}

void users_add(struct users *users, const struct user *user)
{
    struct user added = {
        .hashes = user->hashes, .role = user->role, .number = free_number(users, user->name)};
    memcpy(added.name, user->name, strlen(user->name));
    size_t place = users->count++;
    for (; place > 0 && strcmp(users->at[place - 1].name, added.name) > 0; place--)
        users->at[place] = users->at[place - 1];
    users->at[place] = added;
}

void users_remove(struct users *users, const char *name)
{
    const struct user *user = users_find(users, name);
    if (user == NULL)
        return;
    size_t place = (size_t)(user - users->at);
    memmove(&users->at[place], user + 1, (--users->count - place) * sizeof *user);
}
