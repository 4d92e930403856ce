/* A caller is refused before its protocol is known, with a Redis error. libbaton reads those too.
 */
#include "ports/listener.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/invariant.h"
#include "common/base/log.h"
#include "ports/tls_accept.h"

/* A client whose host has vanished is dropped after about a minute and a half. */
static const struct socket_tuning tuning = {
    .keepalive_idle_s = 60,
    .keepalive_interval_s = 10,
    .keepalive_probes = 3,
    .unsent_bytes = 128 * 1024,
};

struct pending_client {
    struct client_listener *clients;
    struct net_connection *connection;
    struct applicant applicant;
    struct tls_acceptance tls;
    uint64_t id;
    struct backlog_mark backlog;
    const char *opening;
    size_t seen_bytes; /* which were too few to tell its protocol by */
    LIST_ENTRY(pending_client) siblings;
};

static void forget(struct pending_client *client)
{
    admission_withdraw(&client->clients->admission, &client->applicant);
    LIST_REMOVE(client, siblings);
    free(client);
}

static void drop(struct pending_client *client)
{
    tls_accept_withdraw(&client->tls);
    net_close(client->connection);
    forget(client);
}

static bool is_surplus(const struct pending_client *client)
{
    return client->connection->quota == &client->clients->surplus;
}

static void turn_away(struct pending_client *client)
{
    static const char line[] = "-" CLIENT_SURPLUS_ERROR "\r\n";
    struct net_socket *socket = &client->connection->socket;
    log_nuisance("refused %s: " CLIENT_SURPLUS_ERROR, caller_text(&client->applicant.caller).text);
    /* Closing on unread input would reset the connection, and might take the reply with it. */
    (void)socket_discard_input(socket);
    (void)socket_write(socket, &(struct iovec){(void *)line, strlen(line)}, 1);
    socket_end_output(socket);
    drop(client);
}

/* NULL if that depends on bytes that may yet come. Else it notes the opening that fits. */
static const struct port *port_for(struct pending_client *client, const char *bytes, size_t length,
                                   bool ended)
{
    for (const struct port *const *ports = client->clients->ports;; ports++) {
        const struct port *port = *ports;
        if (client->connection->socket.tls != NULL && !port->takes_tls)
            continue;
        for (const char *const *opening = port->openings; *opening != NULL; opening++) {
            size_t needed = strlen(*opening);
            client->opening = *opening;
            if (memcmp(bytes, *opening, min_u64(length, needed)) == 0 &&
                (length >= needed || !ended))
                return length >= needed ? port : NULL;
        }
    }
}

static void hand_over(struct pending_client *client, const struct port *port)
{
    if (is_surplus(client) && !port->has_own_quota) {
        turn_away(client);
        return;
    }
    if (client->seen_bytes > 0)
        socket_await_bytes(&client->connection->socket, 1);
    arrivals_watch(&client->clients->arrivals, &client->backlog);
    struct newcomer newcomer = {client->connection, client->applicant.caller, client->id,
                                client->backlog, client->opening};
    forget(client);
    port->adopt(&newcomer);
}

static void on_readable(void *owner, int events);

/* A pool opens connections ahead of need. Only Redis's clients say nothing on those. */
static void hand_over_silent(struct pending_client *client)
{
    net_set_deadline(client->connection, 1); /* unless its certificate logs it in */
    hand_over(client, port_for(client, "", 0, true));
}

static void on_broken(void *owner, int cause)
{
    struct pending_client *client = owner;
    struct common_name name;
    if (is_surplus(client))
        turn_away(client);
    else if (cause == NET_DEADLINE_PASSED && tls_client_name(&client->connection->socket, &name))
        hand_over_silent(client);
    else
        drop(client);
}

static const struct net_handlers handlers = {.ready = on_readable, .broken = on_broken};

static void await_input(struct pending_client *client)
{
    arrivals_watch(&client->clients->arrivals, &client->backlog);
    net_watch(client->connection, UV_READABLE);
}

/* Commands can come with the handshake's last bytes, so they keep the date of its first. */
static void on_handshake(void *owner, bool is_open)
{
    struct pending_client *client = owner;
    if (!is_open) {
        drop(client);
        return;
    }
    net_hand_over(client->connection, &handlers, client);
    arrivals_note_held(&client->backlog, &client->connection->socket);
    await_input(client);
}

static void start_tls(struct pending_client *client)
{
    if (!tls_accept_is_on()) {
        log_nuisance("refused %s: it speaks TLS, and tls_cert is not set",
                     caller_text(&client->applicant.caller).text);
        drop(client);
        return;
    }
    client->tls = (struct tls_acceptance){.connection = client->connection,
                                          .caller = &client->applicant.caller,
                                          .ended = on_handshake,
                                          .owner = client};
    tls_accept(&client->tls);
}

static void on_readable(void *owner, int events)
{
    (void)events;
    struct pending_client *client = owner;
    struct net_socket *socket = &client->connection->socket;
    /* Once bytes have been left in it, a socket that is not reported is not empty. */
    if (client->seen_bytes == 0)
        arrivals_date(&client->clients->arrivals, &client->backlog);
    char bytes[PORT_MAX_OPENING_BYTES + 1];
    ssize_t length = socket_read(socket, bytes, sizeof bytes, SOCKET_PEEK);
    arrivals_note_held(&client->backlog, socket);
    if (length < 0)
        drop(client);
    if (length <= 0)
        return;
    if (socket->tls == NULL && bytes[0] == TLS_FIRST_BYTE) {
        start_tls(client);
        return;
    }
    /* A peek sees only TLS's first record. Else, with no more bytes than before, it has ended. */
    bool ended = socket->tls != NULL || (size_t)length == client->seen_bytes;
    const struct port *port = port_for(client, bytes, (size_t)length, ended);
    if (port != NULL) {
        hand_over(client, port);
        return;
    }
    client->seen_bytes = (size_t)length;
    socket_await_bytes(socket, client->seen_bytes + 1);
}

static void on_looked_up(void *context)
{
    struct pending_client *client = context;
    if (client->applicant.caller.privileged && !is_surplus(client))
        net_trust(client->connection);
    await_input(client);
}

static void add_client(struct client_listener *clients, int fd, const struct applicant *applicant)
{
    struct pending_client *client = malloc(sizeof *client);
    if (client == NULL) {
        close(fd);
        return;
    }
    *client = (struct pending_client){
        .clients = clients,
        .connection = net_adopt(clients->listener.poll.loop, (struct net_socket){.fd = fd},
                                &handlers, client),
        .applicant = *applicant,
        .id = ++clients->last_id,
        .backlog = clients->arrivals.listener_mark,
    };
    if (client->connection == NULL) {
        free(client);
        return;
    }
    LIST_INSERT_HEAD(&clients->pending, client, siblings);
    socket_tune(&client->connection->socket, &tuning);
    if (net_quota_make_room(&clients->quota)) {
        net_quota_add(&clients->quota, client->connection, !applicant->caller.privileged);
    } else {
        (void)net_quota_make_room(&clients->surplus); /* all there make way */
        net_quota_add(&clients->surplus, client->connection, true);
    }
    if (applicant->needs_lookup)
        admission_look_up(&clients->admission, &client->applicant, on_looked_up, client);
    else
        await_input(client);
}

static void on_accepted(void *context, int fd, const struct sockaddr *from)
{
    struct client_listener *clients = context;
    arrivals_date(&clients->arrivals, &clients->arrivals.listener_mark);
    struct applicant applicant = admission_judge(&clients->admission, fd, from);
    add_client(clients, fd, &applicant);
}

int client_listener_bind(struct client_listener *clients, const struct place *place,
                         struct error *error)
{
    int port = config_member(&place->config, place->self)->port + CLIENT_PORT_OFFSET;
    struct sockaddr_storage host = address_to_bind(&place->config, &place->address);
    struct sockaddr_storage address = address_with_port(&host, port);
    clients->listener = (struct listener){
        .fd = listener_bind_tcp("clients", &address, error),
        .whom = "network clients",
        .accepted = on_accepted,
        .context = clients,
    };
    return clients->listener.fd < 0 ? -1 : 0;
}

int client_listener_start(struct client_listener *clients, struct port_host host,
                          const struct port *const *ports, struct error *error)
{
    if (listener_start(&clients->listener, host.loop, error) != 0)
        return -1;
    admission_open(&clients->admission, host.directory, clients->listener.fd);
    net_quota_init(&clients->quota, host.capacity->connections, CLIENT_MAX_STRANGERS,
                   CLIENT_STRANGER_MS);
    net_quota_init(&clients->surplus, CLIENT_MAX_SURPLUS, CLIENT_MAX_SURPLUS, CLIENT_SURPLUS_MS);
    arrivals_start(&clients->arrivals, &clients->listener, host.statistics);
    LIST_INIT(&clients->pending);
    host.arrivals = &clients->arrivals;
    for (clients->ports = ports; *ports != NULL; ports++) {
        assert(ports[1] != NULL || ((*ports)->openings[0][0] == '\0' && (*ports)->takes_tls));
        for (const char *const *opening = (*ports)->openings; *opening != NULL; opening++)
            assert(strlen(*opening) <= PORT_MAX_OPENING_BYTES);
        (*ports)->open(&host);
    }
    return 0;
}

void client_listener_stop(struct client_listener *clients)
{
    for (const struct port *const *port = clients->ports; *port != NULL; port++)
        (*port)->close();
    struct pending_client *next = LIST_FIRST(&clients->pending);
    while (next != NULL) {
        struct pending_client *client = next;
        next = LIST_NEXT(client, siblings);
        drop(client);
    }
    arrivals_stop(&clients->arrivals);
    admission_close(&clients->admission);
    listener_stop(&clients->listener);
    close(clients->listener.fd);
}
