#include "daemon/redis/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/redis/budget.h"
#include "daemon/redis/commands.h"
#include "daemon/redis/state.h"

#define LEAVING_MS 2000
#define COMMANDS_PER_TURN 1024

static void on_closed(uv_handle_t *poll)
{
    free(poll->data);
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
    redis->connection_count--;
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
    bridge_adopt(connection->redis->host.bridge, connection->fd);
}

void connection_leave(struct connection *connection)
{
    connection->stage = CONNECTION_LEAVING;
    connection->deadline_ms = redis_now_ms(connection->redis) + LEAVING_MS;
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

/* How many bytes may be read now. A large request gets all its memory at once, so it can finish. */
static size_t input_room(struct connection *connection)
{
    struct buffer *input = &connection->input;
    if (connection->input_ended)
        return 0;
    if (connection->stage != CONNECTION_OPEN)
        return RECEIVE_BYTES;
    bool frugal = connection->stranger || budget_is_tight(connection->redis);
    size_t step = frugal ? REDIS_SMALL_BUFFER_BYTES : RECEIVE_BYTES;
    size_t goal = step;
    if (connection->wants_input && connection->parser.needed > max_u64(input->length, step))
        goal = connection->parser.needed;
    else if (connection->wants_input && input->length >= step)
        goal = input->length + step;
    if (goal <= input->length || !budget_allows(connection, input, goal))
        return 0;
    if (goal == connection->parser.needed && goal > input->capacity) {
        connection->input_since_ms = redis_now_ms(connection->redis);
        buffer_reserve(input, goal + 2 * KIB);
    }
    return min_u64(goal - input->length, RECEIVE_BYTES);
}

static void receive(struct connection *connection)
{
    struct redis *redis = connection->redis;
    size_t room = input_room(connection);
    if (room == 0)
        return;
    ssize_t length = recv(connection->fd, redis->received, room, 0);
    if (length < 0 && errno != EAGAIN && errno != EINTR)
        connection_close(connection);
    if (length == 0)
        connection->input_ended = connection->hung_up = true;
    if (length <= 0 || connection->stage != CONNECTION_OPEN)
        return;
    if (connection->input.length == 0)
        connection->input_since_ms = redis_now_ms(redis);
    buffer_add(&connection->input, redis->received, (size_t)length);
}

static void on_events(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;
    if (status < 0)
        connection_close(connection);
    else if ((events & UV_READABLE) != 0)
        receive(connection);
    if ((events & UV_DISCONNECT) != 0)
        connection->hung_up = true;
    connection_wake(connection);
}

static void watch(struct connection *connection)
{
    int events = (input_room(connection) > 0 ? UV_READABLE : 0) |
                 (connection->out.buffer.length > 0 ? UV_WRITABLE : 0) |
                 (connection->hung_up ? 0 : UV_DISCONNECT);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_events);
    connection->events = events;
}

static void transmit(struct connection *connection)
{
    struct buffer *output = &connection->out.buffer;
    uint64_t now_ms = redis_now_ms(connection->redis);
    if (output->length == 0)
        return;
    if (connection->output_since_ms == 0)
        connection->output_since_ms = connection->sent_ms = now_ms;
    ssize_t length = send(connection->fd, buffer_bytes(output), output->length, MSG_NOSIGNAL);
    if (length < 0 && errno != EAGAIN && errno != EINTR)
        connection_close(connection);
    if (length <= 0)
        return;
    buffer_consume(output, (size_t)length);
    buffer_shrink(output);
    connection->sent_ms = now_ms;
    if (output->length == 0)
        connection->output_since_ms = 0;
}

static bool has_output_room(struct connection *connection)
{
    const struct buffer *output = &connection->out.buffer;
    return output->length < REDIS_MAX_OUTPUT_BYTES &&
           budget_allows(connection, output, output->length + KIB);
}

/* False if there is none, or it has to wait. */
static bool run_next_command(struct connection *connection)
{
    struct buffer *input = &connection->input;
    struct words *words = &connection->redis->words;
    size_t limit = connection->stranger ? REDIS_STRANGER_REQUEST_BYTES : REDIS_MAX_REQUEST_BYTES;
    enum parse_result result = PARSE_MORE;
    if (input->length > 0)
        result =
            parse_request(&connection->parser, buffer_bytes(input), input->length, limit, words);
    connection->wants_input = result == PARSE_MORE;
    if (result == PARSE_MORE || !has_output_room(connection))
        return false;
    if (result == PARSE_FAULT) {
        resp_error(&connection->out, "ERR Protocol error: %s", connection->parser.fault);
        connection_leave(connection);
    } else if (words->count > 0 && !commands_run(connection, words)) {
        return false;
    }
    if (connection->stage != CONNECTION_OPEN)
        return false;
    buffer_consume(input, connection->parser.checked);
    connection->parser = (struct parser){0};
    connection->input_since_ms = redis_now_ms(connection->redis);
    return true;
}

static void run_commands(struct connection *connection)
{
    int count = 0;
    while (count < COMMANDS_PER_TURN && run_next_command(connection))
        count++;
    if (count == COMMANDS_PER_TURN)
        connection_wake(connection);
    if (count > 0)
        buffer_shrink(&connection->input);
}

static bool is_finished(const struct connection *connection)
{
    if (connection->input.failed || connection->out.buffer.failed)
        return true;
    return connection->input_ended && connection->out.buffer.length == 0 &&
           (connection->stage != CONNECTION_OPEN || connection->wants_input);
}

void connection_serve(struct connection *connection)
{
    transmit(connection);
    if (connection->stage == CONNECTION_OPEN)
        run_commands(connection);
    size_t unsent = connection->out.buffer.length;
    if (!connection->out.buffer.failed)
        transmit(connection);
    if (connection->stage == CONNECTION_CLOSED)
        return;
    /* Whatever waited for that room gets no other event, if everything went. */
    if (connection->out.buffer.length < unsent && !connection->wants_input)
        connection_wake(connection);
    if (connection->stage == CONNECTION_LEAVING && connection->out.buffer.length == 0) {
        connection->stage = CONNECTION_LINGERING;
        buffer_clear(&connection->input);
        shutdown(connection->fd, SHUT_WR);
    }
    watch(connection);
    if (is_finished(connection))
        connection_close(connection);
}

void connection_open(struct redis *redis, int fd)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL || uv_poll_init(redis->host.loop, &connection->poll, fd) != 0) {
        free(connection);
        close(fd);
        return;
    }
    connection->poll.data = connection;
    connection->redis = redis;
    connection->id = ++redis->last_id;
    connection->fd = fd;
    connection->wants_input = true;
    connection->input.total = &redis->buffered_bytes;
    connection->out = (struct resp){.buffer.total = &redis->buffered_bytes, .version = 2};
    if (redis->host.place->secret.set) {
        connection->stranger = true;
        connection->deadline_ms = redis_now_ms(redis) + REDIS_STRANGER_MS;
        redis->stranger_count++;
    }
    TAILQ_INSERT_TAIL(&redis->connections, connection, siblings);
    redis->connection_count++;
    watch(connection);
}
