#include "client/own_cluster.h"

#include "common/base/clock.h"
#include "common/base/text.h"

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

int own_cluster_check(struct session_hello *hello, const struct directory *directory,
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

void own_cluster_choose(struct directory *directory, const struct configuration_digest *members,
                        bool opening)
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

bool own_cluster_excludes(const struct directory *directory,
                          const struct configuration_digest *members)
{
    uint16_t shared = configuration_digest_shared(members, &directory->filed);
    return shared != 0 && (shared & directory->own) == 0;
}

bool own_cluster_is_certain(const struct directory *directory)
{
    return is_majority(directory->own, directory->filed.members);
}
