#include "common/config/config.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const struct config_member *config_member(const struct config *config, int index)
{
    for (size_t i = 0; i < config->member_count; i++)
        if (config->members[i].index == index)
            return &config->members[i];
    return NULL;
}

void config_configuration(const struct config *config, struct configuration *configuration)
{
    *configuration = (struct configuration){0};
    for (size_t i = 0; i < config->member_count; i++) {
        const struct config_member *member = &config->members[i];
        struct seat *seat = &configuration->seats[member->index];
        configuration->members |= member_bit(member->index);
        seat->port = member->port;
        memcpy(seat->address, member->address, sizeof seat->address);
    }
    configuration->voters = configuration->members;
}

struct config_member config_member_at(const struct seat *seat)
{
    struct config_member member = {.index = NO_MEMBER, .port = seat->port};
    memcpy(member.address, seat->address, sizeof member.address);
    return member;
}

struct config_member config_member_of(const struct configuration *configuration, int index)
{
    struct config_member member = config_member_at(&configuration->seats[index]);
    member.index = index;
    return member;
}

void config_take_configuration(struct config *config, const struct configuration *configuration)
{
    config->member_count = 0;
    FOR_MEMBERS (member, configuration->members)
        config->members[config->member_count++] = config_member_of(configuration, member);
}

int config_format_path(char path[PATH_MAX], struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return error_set(error, "the path %.80s... is too long: keep it under %d bytes", path,
                         PATH_MAX);
    return 0;
}

int config_node_path(char path[PATH_MAX], const char *folder, int index, const char *name,
                     struct error *error)
{
    return config_format_path(path, error, "%s/node-%d%s%s", folder, index, name != NULL ? "/" : "",
                              name != NULL ? name : "");
}
