#include "ports/redis/connection.h"

#include <stdlib.h>

#include "ports/redis/state.h"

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
    struct redis *redis = connection->redis;
    if (connection->stage == CONNECTION_CLOSED)
        return;
    connection->stage = CONNECTION_CLOSED;
    TAILQ_REMOVE(&redis->connections, connection, siblings);
    if (connection->ready)
        TAILQ_REMOVE(&redis->ready, connection, ready_siblings);
    connection_stop_waiting(connection);
    connection_leave_line(connection);
    redis->connection_count--;
    buffer_clear(&connection->transaction.items);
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
    TAILQ_INSERT_TAIL(&connection->redis->ready, connection, ready_siblings);
    redis_plan_turn(connection->redis);
}

void connection_wait_in(struct connection *connection, struct connection_list *list)
{
    struct redis *redis = connection->redis;
    connection_stop_waiting(connection);
    connection->waiting_in = list;
    connection->task.deadline_ms = redis_now_ms(redis) + redis->request_timeout_ms;
    TAILQ_INSERT_TAIL(list, connection, waiting_siblings);
    redis_plan_turn(redis);
}

void connection_stop_waiting(struct connection *connection)
{
    if (connection->waiting_in != NULL)
        TAILQ_REMOVE(connection->waiting_in, connection, waiting_siblings);
    connection->waiting_in = NULL;
}

void connection_leave_line(struct connection *connection)
{
    if (connection->in_line)
        TAILQ_REMOVE(&connection->redis->line, connection, line_siblings);
    connection->in_line = false;
}

size_t connection_count(const struct connection_list *waiting)
{
    size_t count = 0;
    const struct connection *connection = NULL;
    TAILQ_FOREACH(connection, waiting, waiting_siblings)
    count++;
    return count;
}

void connection_open(struct redis *redis, const struct newcomer *newcomer,
                     const struct net_handlers *handlers)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL) {
        net_close(newcomer->connection);
        return;
    }
    net_hand_over(newcomer->connection, handlers, connection);
    connection->redis = redis;
    connection->id = newcomer->id;
    connection->references = 1;
    connection->net = newcomer->connection;
    connection->wants_input = true;
    connection->backlog = newcomer->backlog;
    connection->input.total = &redis->buffered_bytes;
    connection->transaction.items.total = &redis->buffered_bytes;
    connection->subscriptions.total = &redis->buffered_bytes;
    connection->out = (struct resp){.buffer.total = &redis->buffered_bytes, .version = 2};
    connection->caller = newcomer->caller;
    TAILQ_INSERT_TAIL(&redis->connections, connection, siblings);
    redis->connection_count++;
    connection_wake(connection);
}
