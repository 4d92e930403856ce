/* Whether a stopped member's ports are free. */
#include <errno.h>
#include <string.h>

#include "cli/doctor/checks.h"
#include "cli/sockets.h"
#include "common/base/text.h"
#include "common/config/address.h"

struct port_use {
    int offset;
    const char *whom;
    struct sockaddr_storage address;
};

static size_t list_uses(const struct config *config, const struct sockaddr_storage *own,
                        struct port_use *uses)
{
    size_t count = 0;
    uses[count++] = (struct port_use){0, "peers", *own};
    uses[count++] = (struct port_use){CLIENT_PORT_OFFSET, "clients", *own};
    if (config->http.listen != HTTP_LISTEN_NONE)
        uses[count++] = (struct port_use){HTTP_PORT_OFFSET, "HTTP", address_for_http(config, own)};
    /* No other fabric takes a TCP port. */
    if (config->fabric == FABRIC_OFI)
        uses[count++] = (struct port_use){FABRIC_PORT_OFFSET, "the fabric", *own};
    return count;
}

static void check_own_ports(struct doctor *doctor, const struct local_member *local)
{
    struct topic topic = topic_of(doctor, "ports", local->index);
    struct port_use uses[FABRIC_PORT_OFFSET + 1];
    size_t count = list_uses(&doctor->config, &local->address, uses);
    char list[64] = "";
    bool all_free = true;
    for (size_t i = 0; i < count; i++) {
        int port = config_member(&doctor->config, local->index)->port + uses[i].offset;
        int cause = socket_try_port(&uses[i].address, port);
        text_append(list, sizeof list, "%s%d", i == 0 ? "" : i + 1 < count ? ", " : " and ", port);
        all_free = all_free && cause == 0;
        if (cause != 0)
            finding_failure(topic,
                            cause == EADDRINUSE
                                ? "stop what `ss -ltnp` shows there, or change the port in the "
                                  "hosts file; if it is this member, run the doctor as its user"
                                : "choose another port in the hosts file, from 1024 up",
                            "port %d, for %s: %s", port, uses[i].whom, strerror(cause));
    }
    if (all_free)
        finding_ok(topic, "%s are free", list);
}

void check_ports(struct doctor *doctor)
{
    for (size_t i = 0; i < doctor->local_count; i++)
        if (doctor->locals[i].presence == PRESENCE_STOPPED)
            check_own_ports(doctor, &doctor->locals[i]);
}
