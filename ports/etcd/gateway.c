/*
 * The gateway's connections. Each reaches libmicrohttpd through a relay, and takes a place in the
 * listener's quota for each of that relay's descriptors.
 */
#include "ports/etcd/gateway.h"

#include <string.h>

#include "common/base/log.h"
#include "net/relay.h"
#include "ports/etcd/exchange.h"

/* Holds a request's line and headers, and then a chunk of the response. */
#define CONNECTION_BYTES ((size_t)32 * KIB)

#define CLOSING_ROUNDS 64

#define CROWDED_TEXT "\"baton: too many clients\""
#define CROWDED_RESPONSE                                                                      \
    "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nConnection: close" \
    "\r\n\r\n{\"error\":" CROWDED_TEXT ",\"message\":" CROWDED_TEXT ",\"code\":14}"

/* It lasts until both the relay and the library have done with it. */
struct connection {
    struct client client;
    struct relay *relay; /* NULL once it has been hung up on, which closes the client too */
    int fd;              /* the library's, until that has started on it */
    struct exchange exchange;
    LIST_ENTRY(connection) siblings;
};

static void run_library(void *context);

static struct {
    struct MHD_Daemon *library; /* NULL until the first client */
    uv_poll_t poll;
    struct task run;
    bool is_closing;
    LIST_HEAD(, connection) connections; /* those with a relay, newest first */
} gateway = {.run.run = run_library};

static void free_if_unused(struct connection *connection)
{
    if (connection->relay == NULL && connection->exchange.http == NULL)
        memory_give(connection, sizeof *connection);
}

/*
 * Release 0.9.75 keeps a descriptor for good if a response ends its connection just after a
 * suspension. But in each run it looks at all connections that have a timeout of their own.
 */
static void have_swept(struct MHD_Connection *http)
{
    (void)MHD_set_connection_option(http, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
    task_plan(&gateway.run);
}

/* The library sees the end of its stream, and closes it. */
static void hang_up(void *owner)
{
    struct connection *connection = owner;
    exchange_end(&connection->exchange);
    client_close(&connection->client);
    relay_close(connection->relay);
    connection->relay = NULL;
    LIST_REMOVE(connection, siblings);
    if (connection->exchange.http != NULL)
        have_swept(connection->exchange.http);
    free_if_unused(connection);
}

static void on_left(void *owner)
{
    struct connection *connection = owner;
    exchange_note_leaving(&connection->exchange);
}

/* The library */

/* NULL if it has been hung up on. */
static struct exchange *exchange_of(struct MHD_Connection *http)
{
    struct connection *connection =
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    return connection != NULL && connection->relay != NULL ? &connection->exchange : NULL;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *http, const char *path,
                                  const char *verb, const char *version, const char *piece,
                                  size_t *piece_length, void **request)
{
    (void)context;
    (void)version;
    (void)request;
    struct exchange *exchange = exchange_of(http);
    if (exchange == NULL || (gateway.is_closing && !exchange->has_begun))
        return MHD_NO;
    return exchange_serve(exchange, verb, path, piece, piece_length);
}

static void on_request_ended(void *context, struct MHD_Connection *http, void **request,
                             enum MHD_RequestTerminationCode code)
{
    (void)context;
    (void)request;
    (void)code;
    struct exchange *exchange = exchange_of(http);
    if (exchange != NULL)
        exchange_end(exchange);
    else
        have_swept(http);
}

static struct connection *note_start(struct MHD_Connection *http)
{
    int fd = MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct connection *connection = LIST_FIRST(&gateway.connections);
    while (connection != NULL && connection->fd != fd)
        connection = LIST_NEXT(connection, siblings);
    if (connection != NULL) {
        connection->fd = -1;
        connection->exchange.http = http;
    }
    return connection;
}

static void on_connection(void *context, struct MHD_Connection *http, void **place,
                          enum MHD_ConnectionNotificationCode event)
{
    (void)context;
    struct connection *connection = *place;
    *place = event == MHD_CONNECTION_NOTIFY_STARTED ? note_start(http) : NULL;
    if (event == MHD_CONNECTION_NOTIFY_STARTED || connection == NULL)
        return;
    connection->exchange.http = NULL;
    free_if_unused(connection);
}

/* It has no timeouts, so it asks for a time only when it has work at once. */
static void run_library(void *context)
{
    (void)context;
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    (void)MHD_run(gateway.library);
    if (MHD_get_timeout(gateway.library, &wait_ms) == MHD_YES && wait_ms == 0)
        task_plan(&gateway.run);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)poll;
    (void)status;
    (void)events;
    task_plan(&gateway.run);
}

static bool start_library(void)
{
    struct MHD_Daemon *library = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        on_request, NULL, MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_ended, NULL, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        CONNECTION_BYTES, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CLIENT_MAX_CONNECTIONS,
        MHD_OPTION_END);
    if (library == NULL)
        return false;
    int fd = MHD_get_daemon_info(library, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    if (uv_poll_init(etcd_host.loop, &gateway.poll, fd) != 0) {
        MHD_stop_daemon(library);
        return false;
    }
    uv_poll_start(&gateway.poll, UV_READABLE, on_readable);
    gateway.library = library;
    return true;
}

/* Arrivals */

static void turn_away(const struct newcomer *newcomer, const char *why)
{
    struct net_socket *socket = &newcomer->connection->socket;
    log_nuisance("refused %s: %s", caller_text(&newcomer->caller).text, why);
    /* Closing on unread input would reset the connection, and might take the response with it. */
    (void)socket_discard_input(socket);
    (void)socket_write(socket, &(struct iovec){(void *)CROWDED_RESPONSE, strlen(CROWDED_RESPONSE)},
                       1);
    socket_end_output(socket);
    net_close(newcomer->connection);
}

static void open_connection(const struct newcomer *newcomer)
{
    const struct sockaddr *from = (const struct sockaddr *)&newcomer->caller.address;
    /* The library may still have descriptors of those whose places this one has taken. */
    if (gateway.run.is_planned)
        run_library(NULL);
    struct connection *connection = memory_take(sizeof *connection);
    connection->exchange = (struct exchange){.client = &connection->client, .run = &gateway.run};
    connection->relay =
        relay_open(etcd_host.loop, newcomer->connection, &connection->fd, hang_up, connection);
    if (connection->relay == NULL) {
        free_if_unused(connection);
        return;
    }
    relay_report_leaving(connection->relay, on_left);
    client_open(&connection->client, newcomer);
    LIST_INSERT_HEAD(&gateway.connections, connection, siblings);
    /* It closes the descriptor if it fails. */
    if (MHD_add_connection(gateway.library, connection->fd, from, socket_address_length(from)) !=
        MHD_YES)
        hang_up(connection);
    task_plan(&gateway.run);
}

void gateway_adopt(const struct newcomer *newcomer)
{
    if (gateway.library == NULL && !start_library())
        turn_away(newcomer, "the HTTP server cannot start");
    else if (!net_quota_widen(newcomer->connection, RELAY_DESCRIPTORS))
        turn_away(newcomer, "too many clients");
    else
        open_connection(newcomer);
}

/* The library writes one piece of each response in a run. */
static void pass_on_output(void)
{
    struct connection *connection = NULL;
    for (int round = 0; round < CLOSING_ROUNDS; round++) {
        task_cancel(&gateway.run);
        run_library(NULL);
        LIST_FOREACH(connection, &gateway.connections, siblings)
        relay_flush(connection->relay);
        if (!gateway.run.is_planned)
            return;
    }
}

void gateway_close(void)
{
    if (gateway.library == NULL)
        return;
    gateway.is_closing = true;
    pass_on_output();
    struct connection *next = LIST_FIRST(&gateway.connections);
    while (next != NULL) {
        struct connection *connection = next;
        next = LIST_NEXT(connection, siblings);
        (void)socket_discard_input(&connection->client.net->socket);
        hang_up(connection);
    }
    (void)MHD_run(gateway.library); /* it must not be stopped with any that are suspended */
    uv_close((uv_handle_t *)&gateway.poll, NULL);
    MHD_stop_daemon(gateway.library);
    gateway.library = NULL;
    task_cancel(&gateway.run);
}
