#include "client/kinship.h"

#include <string.h>

#include "common/clock.h"
#include "common/text.h"

static bool share_a_member(const struct roster *ours, const struct roster *theirs)
{
    FOR_MEMBERS (member, ours->members) {
        if (roster_find(theirs, &ours->seats[member]) != NO_MEMBER)
            return true;
    }
    return false;
}

/* One file may have a name where the other has a number. */
static bool resolves_to(struct whereabouts *whereabouts, const struct sockaddr *address)
{
    struct error ignored;
    if (whereabouts_resolve(whereabouts, clock_now_ns(), &ignored) != 0)
        return false;
    for (size_t i = 0; i < whereabouts->count; i++) {
        const struct sockaddr *client_port = (const struct sockaddr *)&whereabouts->addresses[i];
        if (address_same_host(client_port, address) &&
            address_port(client_port) == address_port(address) + CLIENT_PORT_OFFSET)
            return true;
    }
    return false;
}

static void end_texts(struct session_hello *hello)
{
    hello->roster.members = without_member(hello->roster.members, NO_MEMBER);
    for (size_t i = 0; i < MAX_MEMBERS; i++)
        hello->roster.seats[i].address[SEAT_ADDRESS_BYTES - 1] = '\0';
    hello->hosts_file[sizeof hello->hosts_file - 1] = '\0';
    text_mend_utf8(hello->hosts_file);
}

int kinship_check(struct session_hello *hello, const struct directory *directory,
                  struct whereabouts *whereabouts, struct error *error)
{
    const struct sockaddr *address = (const struct sockaddr *)&hello->address;
    end_texts(hello);
    if (share_a_member(&directory->filed, &hello->roster) ||
        share_a_member(&directory->listed, &hello->roster) || resolves_to(whereabouts, address))
        return 0;
    char text[ADDRESS_TEXT_BYTES];
    address_format(address, text, sizeof text);
    return error_set(error, "it is another cluster's member, at %s in %s", text, hello->hosts_file);
}
