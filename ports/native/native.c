#include "ports/native/native.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "ports/native/connection.h"

#define SWEEP_MS 100

/* Running out of it is not logged: a client has no thread, and may have left a spare link be. */
#define HANDSHAKE_MS 5000

/* Static, since their handles are still closing when the loop stops. */
static struct native_server server;
static uv_timer_t sweep;

static void open_port(const struct port_host *host)
{
    server.host = *host;
    net_quota_init(&server.quota, NATIVE_MAX_CONNECTIONS, NATIVE_MAX_CONNECTIONS, HANDSHAKE_MS);
    server.memory.connections = &server.quota;
    server.datagrams.loop = host->loop;
    server.datagrams.place = host->place;
    server.datagrams.arrived = native_connection_on_news;
    server.datagrams.lost = native_connection_close;
    TAILQ_INIT(&server.connections);
    TAILQ_INIT(&server.line);
    uv_timer_init(host->loop, &server.tick);
    server.tick.data = &server;
    uv_timer_init(host->loop, &sweep);
}

static void on_sweep(uv_timer_t *timer)
{
    uint64_t now_ns = clock_now_ns();
    struct native_connection *next = TAILQ_FIRST(&server.connections);
    while (next != NULL) {
        struct native_connection *connection = next;
        next = TAILQ_NEXT(connection, siblings);
        native_connection_sweep(connection, now_ns);
    }
    datagrams_inspect(&server.datagrams);
    if (server.quota.count == 0 && server.datagrams.port == NULL)
        uv_timer_stop(timer);
}

static void adopt(const struct newcomer *newcomer)
{
    /* The listener has seen it there. */
    (void)socket_read(&newcomer->connection->socket, server.scratch, strlen(NETWORK_COMMAND),
                      SOCKET_SKIP);
    if (!net_quota_make_room(&server.quota)) {
        log_nuisance("turned away a client: %d are connected over the network",
                     NATIVE_MAX_CONNECTIONS);
        native_refuse(newcomer->connection, false, "it has all the clients it can take");
        net_close(newcomer->connection);
        return;
    }
    native_connection_open(&server, newcomer);
    if (!uv_is_active((uv_handle_t *)&sweep))
        uv_timer_start(&sweep, on_sweep, SWEEP_MS, SWEEP_MS);
}

static void close_port(void)
{
    while (!TAILQ_EMPTY(&server.connections)) {
        struct native_connection *connection = TAILQ_FIRST(&server.connections);
        if (connection->session != NULL) {
            connection->session->ended = true;
            (void)native_write(connection);
        }
        native_connection_close(connection);
    }
    datagrams_close(&server.datagrams);
    uv_close((uv_handle_t *)&sweep, NULL);
    uv_close((uv_handle_t *)&server.tick, NULL);
}

const struct port native_port = {
    .opening = NETWORK_COMMAND,
    .opening_comes_alone = true,
    .open = open_port,
    .adopt = adopt,
    .close = close_port,
};
