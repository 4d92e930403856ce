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
