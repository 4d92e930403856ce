/*
 * The client port's one listener. It admits a caller, tells from its first bytes which protocol it
 * speaks, and hands the connection to that port. If those bytes begin TLS, that comes first.
 */
#ifndef BATON_PORTS_LISTENER_H
#define BATON_PORTS_LISTENER_H

#include "net/admission.h"
#include "net/listener.h"
#include "ports/port.h"

#define CLIENT_MAX_STRANGERS 1024
#define CLIENT_STRANGER_MS 10000

/* libbaton sends its opening as soon as it has connected. */
#define CLIENT_SURPLUS_MS 200

/* Redis's own words, by which its clients know to try again. */
#define CLIENT_SURPLUS_ERROR "ERR max number of clients reached"

struct client_listener {
    struct listener listener;
    const struct port *const *ports;
    struct admission admission;
    struct net_quota quota;   /* for all but those of a port with its own */
    struct net_quota surplus; /* beyond that: they may yet turn out to be such a port's */
    struct arrivals arrivals;
    uint64_t last_id;
    LIST_HEAD(, pending_client) pending; /* those that no port has yet */
};

/* Connections queue from now on. `clients` must be all zeros, and outlast the loop. */
int client_listener_bind(struct client_listener *clients, const struct place *place,
                         struct error *error);

/* Opens `ports`, which ends in NULL. A client goes to the first that fits; the last must fit all.
 */
int client_listener_start(struct client_listener *clients, struct port_host host,
                          const struct port *const *ports, struct error *error);

/* Closes the ports too. Call it before session_queue_close(). */
void client_listener_stop(struct client_listener *clients);

/* After that: whether a client is still being given a short time to take its last bytes. */
static inline bool client_listener_lingers(const struct client_listener *clients)
{
    return clients->quota.count > 0;
}

#endif
