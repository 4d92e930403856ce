#include "daemon/services.h"

#include <unistd.h>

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

int services_open(struct services *services, uv_loop_t *loop, struct protocol *protocol,
                  struct error *error)
{
    services->loop = loop;
    services->client_port = redis_bind(services->place, error);
    if (services->client_port < 0)
        return -1;
    directory_open(&services->directory, loop, services->place);
    struct http_host host = {loop, services->place, &services->directory, &protocol->statistics};
    return http_open(&services->http, &host, error);
}

static int open_client_port(struct services *services, struct protocol *protocol,
                            struct error *error)
{
    services->bridge = bridge_open(services->loop, services->place, &services->directory,
                                   &protocol->sessions, error);
    if (services->bridge == NULL)
        return -1;
    struct redis_host host = {services->loop,      services->place,  &services->directory,
                              &protocol->sessions, services->bridge, &protocol->statistics};
    services->redis = redis_open(&host, services->client_port, error);
    return services->redis == NULL ? -1 : 0;
}

int services_start(struct services *services, struct protocol *protocol, struct error *error)
{
    services->started = true;
    peers_start(&services->peers, &services->directory, services->place, &protocol->inbox);
    if (listener_start(&services->peer_listener, services->loop, error) != 0 ||
        local_socket_start(&services->local_socket, services->loop, &services->directory,
                           &protocol->sessions, error) != 0)
        return -1;
    return open_client_port(services, protocol, error);
}

void services_stop(struct services *services)
{
    http_close(&services->http);
    if (!services->started)
        return;
    local_socket_stop(&services->local_socket);
    listener_stop(&services->peer_listener);
    redis_close(services->redis);
    bridge_close(services->bridge);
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
    return directory_is_busy(&services->directory) || redis_is_busy(services->redis);
}
