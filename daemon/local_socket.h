/* The Unix socket, where each client on this host is given a session in shared memory. */
#ifndef BATON_DAEMON_LOCAL_SOCKET_H
#define BATON_DAEMON_LOCAL_SOCKET_H

#include "net/directory.h"
#include "net/listener.h"
#include "ports/session_queue.h"

struct local_socket {
    const struct place *place;
    struct listener listener;
    const struct directory *directory;
    struct session_queue *sessions;
};

/* `group` may use it too, unless that is NO_GROUP. Remove it even if this fails. */
int local_socket_bind(struct local_socket *local, const struct place *place, gid_t group,
                      struct error *error);
int local_socket_start(struct local_socket *local, uv_loop_t *loop,
                       const struct directory *directory, struct session_queue *sessions,
                       struct error *error);
void local_socket_stop(struct local_socket *local);
void local_socket_remove(struct local_socket *local);

#endif
