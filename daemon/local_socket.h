/* The Unix socket, where each client on this host is given a session in shared memory. */
#ifndef BATON_DAEMON_LOCAL_SOCKET_H
#define BATON_DAEMON_LOCAL_SOCKET_H

#include "net/directory.h"
#include "ports/session_queue.h"

struct local_socket {
    const struct place *place;
    const struct directory *directory;
    struct session_queue *sessions;
};

/* A listener's callback: greets the client and passes it to the member, or turns it away. */
void local_socket_accept(void *local_socket, int fd, const struct sockaddr *from);

#endif
