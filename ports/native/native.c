/*
 * The port for libbaton over the network (common/wire/network.h). Each connection is joined to a
 * session, and gets a turn whenever something has happened to either.
 */
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "ports/native/connection.h"

#define TICK_MS 2
#define SWEEP_MS 100

/* Running out of it is not logged: a client has no thread, and may have left a spare link be. */
#define HANDSHAKE_MS 5000

/* Static, since its handles are still closing when the loop stops. */
static struct {
    struct port_host host;
    struct net_quota quota;
    struct memory_pool memory;
    struct datagram_server datagrams;
    TAILQ_HEAD(, native_connection) connections;
    uv_timer_t sweep;

    /* Those that wait for something that brings no event: room, a send credit or a deadline. */
    TAILQ_HEAD(, native_connection) line;
    bool newest_first; /* in the latest tick */
    uv_timer_t tick;
} server;

static void serve(struct native_connection *connection, bool readable);

/*
 * A client that will stall cannot be told from another before it has had its room. So the line is
 * served from both ends, and a newcomer does not wait for a crowd of them to be found out.
 */
static void on_tick(uv_timer_t *timer)
{
    memory_begin_round(&server.memory);
    struct native_connection *line[NATIVE_MAX_CONNECTIONS];
    size_t end = 0;
    struct native_connection *connection = NULL;
    TAILQ_FOREACH(connection, &server.line, line_siblings)
    line[end++] = connection;
    bool newest = server.newest_first = !server.newest_first;
    for (size_t start = 0; start < end; newest = !newest)
        serve(newest ? line[--end] : line[start++], false);
    if (TAILQ_EMPTY(&server.line))
        uv_timer_stop(timer);
}

static void join_line(struct native_connection *connection)
{
    if (connection->in_line)
        return;
    connection->in_line = true;
    TAILQ_INSERT_TAIL(&server.line, connection, line_siblings);
    if (!uv_is_active((uv_handle_t *)&server.tick))
        uv_timer_start(&server.tick, on_tick, TICK_MS, TICK_MS);
}

static void leave_line(struct native_connection *connection)
{
    if (connection->in_line)
        TAILQ_REMOVE(&server.line, connection, line_siblings);
    connection->in_line = false;
}

/* The structure lasts until the loop's current callback returns. */
static void close_connection(void *owner)
{
    struct native_connection *connection = owner;
    leave_line(connection);
    gate_log_out(&connection->login);
    if (connection->session.queued != NULL) {
        datagrams_forget(&connection->datagrams);
        memory_forget(&connection->memory);
        port_session_close(&connection->session);
    }
    TAILQ_REMOVE(&server.connections, connection, siblings);
    net_close(connection->net);
}

/* No reply before this position is needed any more. */
static uint64_t replies_done(const struct native_connection *connection)
{
    const struct network_output *output = &connection->output;
    return output->position < output->end ? output->position : connection->sender.settled;
}

static void await_more(struct native_connection *connection, bool writing)
{
    const struct reply_sender *sender = &connection->sender;
    bool is_deaf = connection->paused || connection->denial != NULL;
    net_watch(connection->net, (is_deaf ? 0 : UV_READABLE) | (writing ? UV_WRITABLE : 0));
    bool waits = connection->paused || connection->memory.awaits_loan ||
                 connection->datagrams.report_owed || sender->held ||
                 (sender->flights.count > 0 && !writing);
    if (!waits || connection->got_room)
        leave_line(connection);
    if (waits)
        join_line(connection);
    connection->got_room = false;
}

static void serve(struct native_connection *connection, bool readable)
{
    if (((readable || connection->paused) && !native_read(connection)) ||
        !native_write(connection)) {
        close_connection(connection);
        return;
    }
    bool writing = connection->more_output || !network_output_is_idle(&connection->output);
    if (connection->session.queued != NULL && connection->session.link.state == LINK_ENDED &&
        !writing) {
        close_connection(connection);
        return;
    }
    if (connection->session.queued != NULL)
        memory_settle(&connection->memory, replies_done(connection), false);
    await_more(connection, writing);
}

static void on_news(void *connection)
{
    serve(connection, false);
}

static void on_ready(void *owner, int events)
{
    struct native_connection *connection = owner;
    if (connection->handshake.stage == HANDSHAKE_SECURE)
        serve(connection, (events & UV_READABLE) != 0);
    else if (native_secure(connection))
        await_more(connection, false);
    else
        close_connection(connection);
}

static void on_revoked(void *owner, const char *why)
{
    (void)why;
    close_connection(owner);
}

static void on_broken(void *owner, int cause)
{
    struct native_connection *connection = owner;
    if (cause == NET_DEADLINE_PASSED && connection->denial != NULL)
        native_deny(connection);
    close_connection(connection);
}

static void sweep_connection(struct native_connection *connection, uint64_t now_ns)
{
    if (connection->session.queued == NULL)
        return;
    memory_settle(&connection->memory, replies_done(connection), true);
    const char *objection = memory_objection(&connection->memory, now_ns);
    if (objection != NULL) {
        log_nuisance("closed the session of %s: %s", caller_text(&connection->caller).text,
                     objection);
        close_connection(connection);
    } else if (connection->memory.awaits_loan) {
        join_line(connection);
    }
}

static void open_port(const struct port_host *host)
{
    server.host = *host;
    size_t most = host->capacity->remote_sessions + NATIVE_SPARE_CONNECTIONS;
    net_quota_init(&server.quota, most, most, HANDSHAKE_MS);
    server.memory.connections = &server.quota;
    server.datagrams.loop = host->loop;
    server.datagrams.place = host->place;
    server.datagrams.arrived = on_news;
    server.datagrams.lost = close_connection;
    TAILQ_INIT(&server.connections);
    TAILQ_INIT(&server.line);
    uv_timer_init(host->loop, &server.tick);
    uv_timer_init(host->loop, &server.sweep);
}

static void on_sweep(uv_timer_t *timer)
{
    uint64_t now_ns = clock_now_ns();
    struct native_connection *next = TAILQ_FIRST(&server.connections);
    while (next != NULL) {
        struct native_connection *connection = next;
        next = TAILQ_NEXT(connection, siblings);
        sweep_connection(connection, now_ns);
    }
    datagrams_inspect(&server.datagrams);
    if (server.quota.count == 0 && server.datagrams.port == NULL)
        uv_timer_stop(timer);
}

static void open_connection(const struct newcomer *newcomer)
{
    static const struct link_ops ops = {.ring = port_session_ring};
    static const struct net_handlers handlers = {
        .ready = on_ready, .broken = on_broken, .closed = free};
    struct net_connection *net = newcomer->connection;
    struct native_connection *connection = malloc(sizeof *connection);
    if (connection == NULL) {
        handshake_refuse(&net->socket, false, "it is out of resources");
        net_close(net);
        return;
    }
    *connection = (struct native_connection){
        .host = &server.host,
        .net = net,
        .caller = newcomer->caller,
        .login = {.caller = &connection->caller,
                  .kind = LOGIN_SESSION,
                  .revoked = on_revoked,
                  .owner = connection},
        .session = {.link.ops = &ops, .news = on_news, .context = connection},
        .memory = {.pool = &server.memory, .link = &connection->session.link},
        .datagrams = {.server = &server.datagrams,
                      .owner = connection,
                      .link = &connection->session.link,
                      .memory = &connection->memory,
                      .sender = &connection->sender},
    };
    TAILQ_INSERT_TAIL(&server.connections, connection, siblings);
    net_hand_over(net, &handlers, connection);
    net_quota_add(&server.quota, net, true);
    socket_tune(&net->socket, &network_tuning);
    handshake_listen(&connection->handshake, CLIENT_OPENING);
    on_ready(connection, UV_READABLE);
}

static void adopt(const struct newcomer *newcomer)
{
    /* Sessions alone never fill it, so one that is still greeting can make way. */
    (void)net_quota_make_room(&server.quota);
    open_connection(newcomer);
    if (!uv_is_active((uv_handle_t *)&server.sweep))
        uv_timer_start(&server.sweep, on_sweep, SWEEP_MS, SWEEP_MS);
}

static void close_port(void)
{
    while (!TAILQ_EMPTY(&server.connections)) {
        struct native_connection *connection = TAILQ_FIRST(&server.connections);
        if (connection->session.queued != NULL) {
            connection->session.link.state = LINK_ENDED;
            (void)native_write(connection);
        }
        close_connection(connection);
    }
    datagrams_close(&server.datagrams);
    uv_close((uv_handle_t *)&server.sweep, NULL);
    uv_close((uv_handle_t *)&server.tick, NULL);
}

const struct port native_port = {
    .openings = (const char *const[]){CLIENT_OPENING, NULL},
    .has_own_quota = true,
    .open = open_port,
    .adopt = adopt,
    .close = close_port,
};
