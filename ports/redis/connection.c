#include "ports/redis/connection.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/text.h"

/* Peers' handshakes share this thread, and need several rounds of its loop within their time. */
#define TURN_NS (2 * MILLISECOND)

/* A request outlasts several elections before it fails. */
#define LEAST_REQUEST_TIMEOUT_NS (5 * SECOND)
#define TIMEOUTS_PER_REQUEST 10

struct port_host redis_host;

static struct {
    struct connection_list all;
    struct connection_list ready;
    struct connection_list awaiting[AWAITED_KINDS];
    size_t count;
    uv_idle_t turn; /* active while there is work, so that one turn's requests share a batch */
    void (*serve)(struct connection *connection);
    void (*end_turn)(void);
} connections;

uint64_t redis_request_timeout_ms(void)
{
    uint64_t timeout_ns = redis_host.place->config.timeout_ns;
    return max_u64(LEAST_REQUEST_TIMEOUT_NS, TIMEOUTS_PER_REQUEST * timeout_ns) / MILLISECOND;
}

void connections_open(const struct port_host *host, void (*serve)(struct connection *connection),
                      void (*end_turn)(void))
{
    redis_host = *host;
    connections.serve = serve;
    connections.end_turn = end_turn;
    TAILQ_INIT(&connections.all);
    TAILQ_INIT(&connections.ready);
    for (int i = 0; i < AWAITED_KINDS; i++)
        TAILQ_INIT(&connections.awaiting[i]);
    uv_idle_init(host->loop, &connections.turn);
}

void connections_close(void)
{
    uv_close((uv_handle_t *)&connections.turn, NULL);
}

static void on_turn(uv_idle_t *turn)
{
    uint64_t end_ns = uv_hrtime() + TURN_NS;
    /* One that is woken again goes to the back, and the sockets are polled before long. */
    for (size_t left = connections.count; left > 0 && !TAILQ_EMPTY(&connections.ready); left--) {
        struct connection *connection = TAILQ_FIRST(&connections.ready);
        TAILQ_REMOVE(&connections.ready, connection, ready_siblings);
        connection->ready = false;
        connections.serve(connection);
        if (uv_hrtime() >= end_ns)
            break;
    }
    connections.end_turn();
    if (TAILQ_EMPTY(&connections.ready))
        uv_idle_stop(turn);
}

void connections_plan_turn(void)
{
    uv_idle_start(&connections.turn, on_turn);
}

const struct connection_list *connections_all(void)
{
    return &connections.all;
}

const struct connection_list *connections_awaiting(enum awaited awaited)
{
    return &connections.awaiting[awaited];
}

void connection_add(struct connection *connection)
{
    TAILQ_INSERT_TAIL(&connections.all, connection, siblings);
    connections.count++;
    connection_wake(connection);
}

void connection_release(struct connection *connection)
{
    /* Replies to its writes may have been written since it closed. */
    if (connection->stage == CONNECTION_CLOSED)
        buffer_clear(&connection->out.buffer);
    if (--connection->references > 0)
        return;
    audit_flush_requests(&connection->caller, &connection->trims, true);
    free(connection);
}

void connection_close(struct connection *connection)
{
    if (connection->stage == CONNECTION_CLOSED)
        return;
    connection->stage = CONNECTION_CLOSED;
    gate_log_out(&connection->login);
    TAILQ_REMOVE(&connections.all, connection, siblings);
    if (connection->ready)
        TAILQ_REMOVE(&connections.ready, connection, ready_siblings);
    connection_stop_waiting(connection);
    connection_leave_line(connection);
    connections.count--;
    free(connection->transaction.lock_name);
    connection->transaction.lock_name = NULL;
    buffer_clear(&connection->transaction.items);
    buffer_clear(&connection->transaction.script);
    buffer_clear(&connection->subscriptions);
    buffer_clear(&connection->input);
    buffer_clear(&connection->out.buffer);
    net_close(connection->net);
}

void connection_leave(struct connection *connection)
{
    if (connection->stage == CONNECTION_OPEN)
        connection->stage = CONNECTION_LEAVING;
}

void connection_wake(struct connection *connection)
{
    if (connection->ready || connection->stage == CONNECTION_CLOSED)
        return;
    connection->ready = true;
    TAILQ_INSERT_TAIL(&connections.ready, connection, ready_siblings);
    connections_plan_turn();
}

void connection_await(struct connection *connection, enum awaited awaited)
{
    connection_stop_waiting(connection);
    connection->awaits = awaited;
    connection->task.deadline_ms = redis_now_ms() + redis_request_timeout_ms();
    TAILQ_INSERT_TAIL(&connections.awaiting[awaited], connection, waiting_siblings);
    connections_plan_turn();
}

void connection_stop_waiting(struct connection *connection)
{
    if (connection->awaits != AWAITS_NOTHING)
        TAILQ_REMOVE(&connections.awaiting[connection->awaits], connection, waiting_siblings);
    connection->awaits = AWAITS_NOTHING;
}

void connection_leave_line(struct connection *connection)
{
    if (connection->line != NULL)
        TAILQ_REMOVE(connection->line, connection, line_siblings);
    connection->line = NULL;
}

bool command_refuse(struct connection *connection, const char *format, ...)
{
    if (connection->writing.in_flight > 0)
        return false;
    char text[512] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    resp_error(&connection->out, "%s", text);
    connection->transaction.doomed = connection->transaction.stage == TRANSACTION_OPEN;
    return true;
}

void task_begin(struct connection *connection)
{
    connection->task = (struct task){.active = true};
}

void task_end(struct connection *connection)
{
    connection->task = (struct task){0};
    connection_stop_waiting(connection);
    connection_wake(connection);
}

void task_fail(struct connection *connection, const char *format, ...)
{
    char text[512] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    if (connection->task.reading.begun) {
        log_nuisance("closed a Redis client in the middle of a reply: %s", text);
        connection_leave(connection);
    } else if (!connection->task.has_no_reply) {
        resp_error(&connection->out, "%s", text);
    }
    task_end(connection);
}

void task_fail_without_leader(struct connection *connection, enum reply_status status)
{
    connection->is_stranded |= status != REPLY_FORKED;
    if (status == REPLY_FORKED)
        task_fail(connection, FORKED_ERROR);
    else
        task_fail(connection, "NOQUORUM this member cannot reach a leader that has a majority");
}

void task_tick(struct connection *connection)
{
    if (!connection->task.active || connection->awaits == AWAITS_NOTHING ||
        redis_now_ms() < connection->task.deadline_ms)
        return;
    if (connection->awaits == AWAITS_NEW_ENTRY) {
        resp_null_array(&connection->out);
        task_end(connection);
    } else if (connection->awaits == AWAITS_PAUSE) {
        if (connection->task.held_error != NULL)
            resp_error(&connection->out, "%s", connection->task.held_error);
        task_end(connection);
    } else if (connection->awaits == AWAITS_VIEW) {
        task_fail_without_leader(connection, REPLY_RETRY);
    } else {
        connection->is_stranded = true;
        task_fail(connection, "UNAVAILABLE this member is behind or overloaded: try another");
    }
}
