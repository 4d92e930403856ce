/* A connection's life, and the turn that it gets whenever something has happened to it. */
#include "ports/native/connection.h"

#include <stdlib.h>

#include "common/base/log.h"

#define TICK_MS 2

static void serve(struct native_connection *connection, bool readable);

/*
 * A client that will stall cannot be told from another before it has had its room. So the line is
 * served from both ends, and a newcomer does not wait for a crowd of them to be found out.
 */
static void on_tick(uv_timer_t *timer)
{
    struct native_server *server = timer->data;
    memory_begin_round(&server->memory);
    struct native_connection *line[NATIVE_MAX_CONNECTIONS];
    size_t end = 0;
    struct native_connection *connection = NULL;
    TAILQ_FOREACH(connection, &server->line, line_siblings)
    line[end++] = connection;
    bool newest = server->newest_first = !server->newest_first;
    for (size_t start = 0; start < end; newest = !newest)
        serve(newest ? line[--end] : line[start++], false);
    if (TAILQ_EMPTY(&server->line))
        uv_timer_stop(timer);
}

static void join_line(struct native_connection *connection)
{
    struct native_server *server = connection->server;
    if (connection->in_line)
        return;
    connection->in_line = true;
    TAILQ_INSERT_TAIL(&server->line, connection, line_siblings);
    if (!uv_is_active((uv_handle_t *)&server->tick))
        uv_timer_start(&server->tick, on_tick, TICK_MS, TICK_MS);
}

static void leave_line(struct native_connection *connection)
{
    if (connection->in_line)
        TAILQ_REMOVE(&connection->server->line, connection, line_siblings);
    connection->in_line = false;
}

void native_connection_close(void *owner)
{
    struct native_connection *connection = owner;
    leave_line(connection);
    if (connection->session != NULL) {
        datagrams_forget(&connection->datagrams);
        memory_forget(&connection->memory);
        port_session_close(connection->session);
    }
    TAILQ_REMOVE(&connection->server->connections, connection, siblings);
    net_close(connection->net);
}

static void await_more(struct native_connection *connection, bool writing)
{
    const struct reply_sender *sender = &connection->sender;
    net_watch(connection->net,
              (connection->paused ? 0 : UV_READABLE) | (writing ? UV_WRITABLE : 0));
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
        native_connection_close(connection);
        return;
    }
    bool writing = connection->more_output || !network_output_is_idle(&connection->output);
    if (connection->session != NULL && connection->session->ended && !writing) {
        native_connection_close(connection);
        return;
    }
    if (connection->session != NULL)
        memory_settle(&connection->memory, native_replies_done(connection), false);
    await_more(connection, writing);
}

void native_connection_on_news(void *connection)
{
    serve(connection, false);
}

static void on_ready(void *owner, int events)
{
    serve(owner, (events & UV_READABLE) != 0);
}

static void on_broken(void *owner, int cause)
{
    (void)cause;
    native_connection_close(owner);
}

void native_connection_open(struct native_server *server, const struct newcomer *newcomer)
{
    static const struct net_handlers handlers = {
        .ready = on_ready, .broken = on_broken, .closed = free};
    struct net_connection *net = newcomer->connection;
    struct native_connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL) {
        native_refuse(net, false, "it is out of resources");
        net_close(net);
        return;
    }
    connection->server = server;
    connection->net = net;
    connection->caller = newcomer->caller;
    TAILQ_INSERT_TAIL(&server->connections, connection, siblings);
    net_hand_over(net, &handlers, connection);
    net_quota_add(&server->quota, net, true);
    socket_tune(&net->socket, &network_tuning);
    native_challenge(connection);
    serve(connection, false);
}

void native_connection_sweep(struct native_connection *connection, uint64_t now_ns)
{
    if (connection->session == NULL)
        return;
    memory_settle(&connection->memory, native_replies_done(connection), true);
    const char *objection = memory_objection(&connection->memory, now_ns);
    if (objection != NULL) {
        log_nuisance("closed the session of %s: %s", caller_text(&connection->caller).text,
                     objection);
        native_connection_close(connection);
    } else if (connection->memory.awaits_loan) {
        join_line(connection);
    }
}
