/* The Unix socket, where each client on this host is given a session in shared memory. */
#ifndef BATON_DAEMON_LOCAL_SOCKET_H
#define BATON_DAEMON_LOCAL_SOCKET_H

#include "fabric/region.h"
#include "net/listener.h"
#include "ports/port.h"

struct local_socket {
    const struct place *place;
    const struct region *region;
    struct listener listener;
    const struct directory *directory;
    struct session_queue *sessions;
};

/* `group` may use it too, unless that is NO_GROUP. Remove it even if this fails. */
int local_socket_bind(struct local_socket *local, const struct place *place, gid_t group,
                      struct error *error);

/* listener_stop() undoes it. */
int local_socket_start(struct local_socket *local, const struct port_host *host,
                       const struct region *region, struct error *error);
void local_socket_remove(struct local_socket *local);

#endif
