#include "client/directory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define RESOLVE_EVERY_NS (30 * SECOND)
#define RESOLVE_AGAIN_NS (5 * SECOND) /* while the name has never resolved */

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
 * Stores the member's addresses, the likelier first, and gives how many there are.
 *
 * A client's file may name another way to the same member, such as a forwarded port. That is likely
 * for a founder. For a later member, the line is more likely a predecessor's.
 */
static size_t places_of(const struct directory *directory, int member,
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

void directory_locate(const struct directory *directory, int member, struct endpoint *endpoint)
{
    struct config_member places[MEMBER_PLACES];
    size_t count = places_of(directory, member, places);
    bool same = count == endpoint->place_count;
    for (size_t i = 0; i < count; i++) {
        struct config_member *place = &endpoint->places[i];
        same &= place->port == places[i].port && strcmp(place->address, places[i].address) == 0;
        *place = places[i];
    }
    if (same)
        return;
    endpoint->place_count = count;
    endpoint->resolve_at_ns = endpoint->dial_at_ns = endpoint->pause_ns = 0;
    endpoint->foreign_until_ns = 0;
    endpoint->next = 0;
    endpoint->here = false;
}

int endpoint_resolve(struct endpoint *endpoint, uint64_t now_ns, struct error *error)
{
    if (now_ns < endpoint->resolve_at_ns)
        return endpoint->count > 0 ? 0 : error_set(error, "its name does not resolve");
    size_t count = 0;
    for (size_t i = 0; i < endpoint->place_count; i++) {
        struct config_member client_port = endpoint->places[i];
        client_port.port += CLIENT_PORT_OFFSET;
        int found =
            address_resolve(&client_port, endpoint->addresses + count, ENDPOINT_ADDRESSES, error);
        count += found > 0 ? (size_t)found : 0;
    }
    if (count > 0) {
        endpoint->count = count;
        endpoint->next %= endpoint->count;
    }
    endpoint->resolve_at_ns = now_ns + (endpoint->count > 0 ? RESOLVE_EVERY_NS : RESOLVE_AGAIN_NS);
    return endpoint->count > 0 ? 0 : -1;
}

/* One file may have a name where the other has a number. */
static bool resolves_to(struct endpoint *endpoint, const struct sockaddr *address)
{
    struct error ignored;
    if (endpoint_resolve(endpoint, clock_now_ns(), &ignored) != 0)
        return false;
    for (size_t i = 0; i < endpoint->count; i++) {
        const struct sockaddr *client_port = (const struct sockaddr *)&endpoint->addresses[i];
        if (address_same_host(client_port, address) &&
            address_port(client_port) == address_port(address) + CLIENT_PORT_OFFSET)
            return true;
    }
    return false;
}

int directory_check_hello(struct session_hello *hello, const struct directory *directory,
                          struct endpoint *endpoint, struct error *error)
{
    const struct sockaddr *address = (const struct sockaddr *)&hello->address;
    if (configuration_digest_shared(&hello->members, &directory->filed) != 0 ||
        configuration_digest_shared(&hello->members, &directory->listed) != 0 ||
        resolves_to(endpoint, address))
        return 0;
    char text[ADDRESS_TEXT_BYTES];
    address_format(address, text, sizeof text);
    hello->hosts_file[sizeof hello->hosts_file - 1] = '\0';
    text_mend_utf8(hello->hosts_file);
    return error_set(error, "it is another cluster's member, at %s in %s", text, hello->hosts_file);
}

void directory_choose_cluster(struct directory *directory,
                              const struct configuration_digest *members, bool opening)
{
    uint16_t shared = configuration_digest_shared(members, &directory->filed);
    bool is_same = (shared & directory->own) != 0 ||
                   configuration_digest_shared(members, &directory->listed) != 0;
    if (is_same)
        directory->own |= shared;
    else if (directory->own == 0 ||
             (opening && __builtin_popcount(shared) > __builtin_popcount(directory->own)))
        directory->own = shared;
}

bool directory_excludes(const struct directory *directory,
                        const struct configuration_digest *members)
{
    uint16_t shared = configuration_digest_shared(members, &directory->filed);
    return shared != 0 && (shared & directory->own) == 0;
}
