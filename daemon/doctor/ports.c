/* Whether a stopped member's ports are free. */
#include "daemon/doctor/ports.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/config/address.h"
#include "daemon/doctor/checks.h"
#include "net/listener.h"
#include "ports/http/gate.h"

struct port_use {
    int offset;
    const char *whom;
    struct sockaddr_storage address;
};

int ports_bind(int fd, const struct sockaddr_storage *address, int port)
{
    struct sockaddr_storage moved = address_with_port(address, port);
    const struct sockaddr *place = (const struct sockaddr *)&moved;
    return bind(fd, place, socket_address_length(place));
}

/* Gives an errno value. It never listens, so a member that starts just now can still bind. */
static int try_port(const struct sockaddr_storage *address, int port)
{
    int fd = socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    int cause = ports_bind(fd, address, port) == 0 ? 0 : errno;
    close(fd);
    return cause;
}

static size_t list_uses(const struct config *config, const struct sockaddr_storage *own,
                        struct port_use *uses)
{
    size_t count = 0;
    uses[count++] = (struct port_use){0, "peers", *own};
    uses[count++] = (struct port_use){CLIENT_PORT_OFFSET, "clients", *own};
    if (config->http.listen != HTTP_LISTEN_NONE)
        uses[count++] = (struct port_use){HTTP_PORT_OFFSET, "HTTP", gate_address(config, own)};
    /* No other fabric takes a TCP port. */
    if (config->fabric == FABRIC_OFI)
        uses[count++] = (struct port_use){FABRIC_PORT_OFFSET, "the fabric", *own};
    return count;
}

static void check_own_ports(struct visit *visit, const struct patient *patient)
{
    struct topic topic = topic_of(visit, "ports", patient->index);
    struct port_use uses[FABRIC_PORT_OFFSET + 1];
    size_t count = list_uses(&visit->config, &patient->address, uses);
    char list[64] = "";
    bool all_free = true;
    for (size_t i = 0; i < count; i++) {
        int port = config_member(&visit->config, patient->index)->port + uses[i].offset;
        int cause = try_port(&uses[i].address, port);
        text_append(list, sizeof list, "%s%d", i == 0 ? "" : i + 1 < count ? ", " : " and ", port);
        all_free = all_free && cause == 0;
        if (cause != 0)
            report_failure(topic,
                           cause == EADDRINUSE
                               ? "stop what `ss -ltnp` shows there, or change the port in the "
                                 "hosts file; if it is this member, run the doctor as its user"
                               : "choose another port in the hosts file, from 1024 up",
                           "port %d, for %s: %s", port, uses[i].whom, strerror(cause));
    }
    if (all_free)
        report_ok(topic, "%s are free", list);
}

void check_ports(struct visit *visit)
{
    for (size_t i = 0; i < visit->patient_count; i++)
        if (visit->patients[i].presence == PRESENCE_STOPPED)
            check_own_ports(visit, &visit->patients[i]);
}
