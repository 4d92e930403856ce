#include "daemon/services.h"

#include <unistd.h>

/* The protocols on the client port, in the order in which they are tried. */
static const struct port *const ports[] = {
    &native_port,
    &redis_port,
    NULL,
};

static void on_peer(void *peers, int fd, const struct sockaddr *from)
{
    peers_accept(peers, fd, from);
}

int services_bind(struct services *services, const struct place *place, gid_t group,
                  struct error *error)
{
    services->place = place;
    services->peer_listener = (struct listener){
        .fd = listener_bind_tcp("peers", &place->address, error),
        .whom = "peers",
        .accepted = on_peer,
        .context = &services->peers,
    };
    if (services->peer_listener.fd < 0)
        return -1;
    return local_socket_bind(&services->local_socket, place, group, error);
}

static struct port_host host_of_ports(struct services *services, struct protocol *protocol)
{
    return (struct port_host){
        .loop = services->loop,
        .place = services->place,
        .directory = &services->directory,
        .sessions = &protocol->sessions,
        .statistics = &protocol->statistics,
    };
}

int services_open(struct services *services, uv_loop_t *loop, struct protocol *protocol,
                  struct error *error)
{
    services->loop = loop;
    if (client_listener_bind(&services->client_listener, services->place, error) != 0)
        return -1;
    directory_open(&services->directory, loop, services->place);
    struct port_host host = host_of_ports(services, protocol);
    return http_open(&services->http, &host, error);
}

int services_start(struct services *services, struct protocol *protocol, struct error *error)
{
    services->started = true;
    peers_start(&services->peers, &services->directory, services->place, &protocol->inbox);
    if (listener_start(&services->peer_listener, services->loop, error) != 0 ||
        local_socket_start(&services->local_socket, services->loop, &services->directory,
                           &protocol->sessions, error) != 0)
        return -1;
    return client_listener_start(&services->client_listener, host_of_ports(services, protocol),
                                 ports, error);
}

void services_stop(struct services *services)
{
    http_close(&services->http);
    if (!services->started)
        return;
    local_socket_stop(&services->local_socket);
    listener_stop(&services->peer_listener);
    client_listener_stop(&services->client_listener);
    peers_stop(&services->peers);
}

void services_withdraw(struct services *services)
{
    if (services->place == NULL || services->peer_listener.fd < 0)
        return;
    local_socket_remove(&services->local_socket);
    close(services->peer_listener.fd);
}

bool services_are_busy(const struct services *services)
{
    return directory_is_busy(&services->directory) ||
           admission_is_busy(&services->client_listener.admission);
}
