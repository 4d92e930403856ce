#include "common/wire/machine.h"

bool machine_name_is_valid(const char *name, size_t length)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    if (length == 0 || length >= MACHINE_NAME_BYTES)
        return false;
    for (size_t i = 0; i < length; i++) {
        if (memchr(allowed, name[i], sizeof allowed - 1) == NULL)
            return false;
    }
    return true;
}

bool machine_name_read(char name[MACHINE_NAME_BYTES], struct slice bytes)
{
    size_t length = slice_length(bytes);
    if (length >= MACHINE_NAME_BYTES)
        return false;
    slice_copy(name, bytes);
    name[length] = '\0';
    return machine_name_is_valid(name, length);
}

bool registry_decode(struct registry *registry, struct slice bytes)
{
    size_t length = slice_length(bytes);
    if (length < offsetof(struct registry, machines) || length > sizeof *registry)
        return false;
    *registry = (struct registry){0};
    slice_copy(registry, bytes);
    if (registry->count > MAX_MACHINES || length != registry_bytes(registry))
        return false;
    for (size_t i = 0; i < registry->count; i++) {
        const char *name = registry->machines[i].name;
        if (!machine_name_is_valid(name, strnlen(name, MACHINE_NAME_BYTES)))
            return false;
    }
    return true;
}

const struct machine *registry_find(const struct registry *registry, const char *name)
{
    for (size_t i = 0; i < registry->count; i++) {
        if (strcmp(registry->machines[i].name, name) == 0)
            return &registry->machines[i];
    }
    return NULL;
}

const struct machine *registry_find_id(const struct registry *registry, uint64_t id)
{
    for (size_t i = 0; i < registry->count; i++) {
        if (registry->machines[i].id == id)
            return &registry->machines[i];
    }
    return NULL;
}

bool registry_was_lost(const struct registry *registry)
{
    const struct machine *store = registry_find(registry, KEY_STORE_NAME);
    return store != NULL && (store->flags & MACHINE_STANDS_FOR_LOST) != 0;
}

struct log_hold registry_hold(const struct registry *registry)
{
    struct log_hold hold = NO_HOLD;
    for (size_t i = 0; i < registry->count; i++)
        hold = hold_both(hold, machine_hold(&registry->machines[i]));
    return hold;
}
