#include "ports/redis/connection.h"

#include <stdlib.h>
#include <unistd.h>

#include "ports/redis/budget.h"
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

static void on_closed(uv_handle_t *poll)
{
    connection_release(poll->data);
}

/* Leaves the socket open, and no longer watched. */
static void dissolve(struct connection *connection)
{
    struct redis *redis = connection->redis;
    connection_trust(connection);
    connection->stage = CONNECTION_CLOSED;
    TAILQ_REMOVE(&redis->connections, connection, siblings);
    if (connection->ready)
        TAILQ_REMOVE(&redis->ready, connection, ready_siblings);
    connection_stop_waiting(connection);
    budget_leave_line(connection);
    redis->connection_count--;
    buffer_clear(&connection->transaction.items);
    buffer_clear(&connection->subscriptions);
    buffer_clear(&connection->input);
    buffer_clear(&connection->out.buffer);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
}

void connection_close(struct connection *connection)
{
    if (connection->stage == CONNECTION_CLOSED)
        return;
    dissolve(connection);
    close(connection->fd);
}

void connection_hand_over(struct connection *connection)
{
    dissolve(connection);
    bridge_adopt(connection->redis->host.bridge, connection->fd, &connection->caller);
}

void connection_leave(struct connection *connection)
{
    if (connection->stage == CONNECTION_OPEN)
        connection->stage = CONNECTION_LEAVING;
}

void connection_distrust(struct connection *connection)
{
    connection->stranger = true;
    connection->deadline_ms = redis_now_ms(connection->redis) + REDIS_STRANGER_MS;
    connection->redis->stranger_count++;
}

void connection_trust(struct connection *connection)
{
    if (!connection->stranger)
        return;
    connection->stranger = false;
    connection->deadline_ms = 0;
    connection->redis->stranger_count--;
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

size_t connection_count(const struct connection_list *waiting)
{
    size_t count = 0;
    const struct connection *connection = NULL;
    TAILQ_FOREACH(connection, waiting, waiting_siblings)
    count++;
    return count;
}

struct connection *connection_open(struct redis *redis, int fd, const struct caller *caller)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL || uv_poll_init(redis->host.loop, &connection->poll, fd) != 0) {
        free(connection);
        close(fd);
        return NULL;
    }
    connection->poll.data = connection;
    connection->redis = redis;
    connection->id = ++redis->last_id;
    connection->references = 1;
    connection->fd = fd;
    connection->wants_input = true;
    connection->backlog = redis->arrivals.listener;
    connection->input.total = &redis->buffered_bytes;
    connection->transaction.items.total = &redis->buffered_bytes;
    connection->subscriptions.total = &redis->buffered_bytes;
    connection->out = (struct resp){.buffer.total = &redis->buffered_bytes, .version = 2};
    connection->caller = *caller;
    TAILQ_INSERT_TAIL(&redis->connections, connection, siblings);
    redis->connection_count++;
    connection_wake(connection);
    return connection;
}
