/* All that the main thread serves on sockets: peers, clients on this host, and the ports. */
#ifndef BATON_DAEMON_SERVICES_H
#define BATON_DAEMON_SERVICES_H

#include "daemon/local_socket.h"
#include "daemon/peers/peers.h"
#include "daemon/protocol/protocol.h"
#include "ports/http/http.h"
#include "ports/listener.h"

struct services {
    const struct place *place;
    uv_loop_t *loop;
    struct directory directory;
    struct listener peer_listener;
    struct local_socket local_socket;
    struct client_listener client_listener;
    struct http http;

    bool started; /* and so the rest is in use */
    struct peers peers;
};

/* Takes the peers' port and the Unix socket. The caller holds the runtime folder's lock. */
int services_bind(struct services *services, const struct place *place, gid_t group,
                  struct error *error);

/* Takes the other ports. HTTP answers from now on, so that a long recovery shows as "starting". */
int services_open(struct services *services, uv_loop_t *loop, struct protocol *protocol,
                  struct error *error);

/* Lets peers and clients in, once the member is open. */
int services_start(struct services *services, struct protocol *protocol, struct error *error);

/* Once the member has stopped. Passes on its last replies. */
void services_stop(struct services *services);

/* Tells clients on this host that nobody is here. For any way out, at any stage. */
void services_withdraw(struct services *services);

/* Whether a name or a user is being looked up, which cannot be cancelled. */
bool services_are_busy(const struct services *services);

#endif
