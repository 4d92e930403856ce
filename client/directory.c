#include "client/directory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void directory_init(struct directory *directory, const struct config *config)
{
    *directory = (struct directory){.revision = 1};
    config_configuration(config, &directory->filed);
    directory->members = directory->filed.members;
}

void directory_learn(struct directory *directory, const struct configuration *configuration)
{
    if (configuration->version == 0 ||
        (directory->version != 0 && !configuration_is_newer(configuration, &directory->listed)))
        return;
    directory->listed = *configuration;
    directory->version = configuration->version;
    directory->members = configuration->members;
    directory->revision++;
}

/* A pipe has been read already, and opening it again could block. */
static void load_members(struct configuration *configuration, const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return;
    struct config *config = malloc(sizeof *config);
    struct error error;
    if (config != NULL && config_load(config, path, &error) == 0)
        config_configuration(config, configuration);
    free(config);
}

void directory_reread(struct directory *directory, const char *path)
{
    struct configuration filed = directory->filed;
    load_members(&filed, path);
    uint16_t members = directory->listed.members | filed.members;
    bool edited = false;
    FOR_MEMBERS (member, filed.members | directory->filed.members)
        edited |= !configuration_agrees_on(&filed, &directory->filed, member);
    if (edited)
        directory->own = 0;
    directory->revision += edited || members != directory->members;
    directory->filed = filed;
    directory->members = members;
}

/*
 * A client's file may name another way to the same member, such as a forwarded port. That is likely
 * for a founder. For a later member, the line is more likely a predecessor's.
 */
size_t directory_places(const struct directory *directory, int member,
                        struct config_member places[MEMBER_PLACES])
{
    bool is_founder = directory->listed.seats[member].since <= 1;
    const struct configuration *sources[MEMBER_PLACES] = {
        is_founder ? &directory->filed : &directory->listed,
        is_founder ? &directory->listed : &directory->filed,
    };
    size_t count = 0;
    if (has_member(sources[0]->members, member))
        places[count++] = config_member_of(sources[0], member);
    if (has_member(sources[1]->members, member) &&
        !configuration_agrees_on(sources[0], sources[1], member))
        places[count++] = config_member_of(sources[1], member);
    return count;
}
