#include "ports/redis/task.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "ports/redis/state.h"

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
    if (status == REPLY_FORKED)
        task_fail(connection, FORKED_ERROR);
    else
        task_fail(connection, "NOQUORUM this member cannot reach a leader that has a majority");
}

void task_tick(struct connection *connection)
{
    struct redis *redis = connection->redis;
    const struct connection_list *list = connection->waiting_in;
    if (!connection->task.active || list == NULL ||
        redis_now_ms(redis) < connection->task.deadline_ms)
        return;
    if (list == &redis->fetching.blocked) {
        resp_null_array(&connection->out);
        task_end(connection);
    } else if (list == &redis->views.waiting) {
        task_fail_without_leader(connection, REPLY_RETRY);
    } else {
        task_fail(connection, "UNAVAILABLE this member is behind or overloaded: try another");
    }
}
