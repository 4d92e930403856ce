#include "ports/redis/traffic.h"

#include "ports/redis/budget.h"
#include "ports/redis/commands.h"
#include "ports/redis/reading.h"
#include "ports/redis/state.h"

#define COMMANDS_PER_TURN 1024

/* How many bytes may be read now. A large request gets all its memory at once, so it can finish. */
static size_t input_room(struct connection *connection)
{
    struct buffer *input = &connection->input;
    if (connection->input_ended)
        return 0;
    if (connection->stage != CONNECTION_OPEN)
        return RECEIVE_BYTES;
    bool frugal = connection->net->stranger || budget_is_tight(connection->redis);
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
    struct known_commit after = arrivals_date(redis->host.arrivals, &connection->backlog);
    size_t room = input_room(connection);
    if (room == 0)
        return;
    ssize_t length = socket_read(&connection->net->socket, redis->received, room, SOCKET_TAKE);
    if (length == SOCKET_ENDED)
        connection->input_ended = connection->hung_up = true;
    else if (length < 0)
        connection_close(connection);
    if (length <= 0 || connection->stage != CONNECTION_OPEN)
        return;
    if ((size_t)length < room)
        arrivals_drained(redis->host.arrivals, &connection->backlog);
    if (connection->input.length == 0) {
        connection->input_since_ms = redis_now_ms(redis);
        connection->input_after = after;
    }
    buffer_add(&connection->input, redis->received, (size_t)length);
}

static void on_events(void *owner, int events)
{
    struct connection *connection = owner;
    if ((events & UV_READABLE) != 0)
        receive(connection);
    if ((events & UV_DISCONNECT) != 0)
        connection->hung_up = true;
    connection_wake(connection);
}

static void on_broken(void *owner, int cause)
{
    (void)cause;
    connection_close(owner);
}

static void on_closed(void *owner)
{
    connection_release(owner);
}

const struct net_handlers traffic_handlers = {
    .ready = on_events, .broken = on_broken, .closed = on_closed};

static void watch(struct connection *connection)
{
    int events = (input_room(connection) > 0 ? UV_READABLE : 0) |
                 (connection->out.buffer.length > 0 ? UV_WRITABLE : 0) |
                 (connection->hung_up ? 0 : UV_DISCONNECT);
    if ((events & ~connection->net->events & UV_READABLE) != 0)
        arrivals_watch(connection->redis->host.arrivals, &connection->backlog);
    net_watch(connection->net, events);
}

void traffic_flush(struct connection *connection)
{
    struct buffer *output = &connection->out.buffer;
    uint64_t now_ms = redis_now_ms(connection->redis);
    if (output->length == 0 || output->failed)
        return;
    if (connection->output_since_ms == 0)
        connection->output_since_ms = connection->sent_ms = now_ms;
    ssize_t length = socket_write(&connection->net->socket,
                                  &(struct iovec){buffer_bytes(output), output->length}, 1);
    if (length < 0)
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
    return output->length < (connection->net->stranger ? KIB : REDIS_MAX_OUTPUT_BYTES) &&
           budget_allows(connection, output, output->length + KIB);
}

/* False if there is none, or it has to wait. */
static bool run_next_command(struct connection *connection)
{
    struct buffer *input = &connection->input;
    struct words *words = &connection->redis->words;
    size_t limit =
        connection->net->stranger ? REDIS_STRANGER_REQUEST_BYTES : REDIS_MAX_REQUEST_BYTES;
    connection->wants_input = false;
    if (connection->task.active)
        return false;
    enum parse_result result = PARSE_MORE;
    if (input->length > 0)
        result =
            parse_request(&connection->parser, buffer_bytes(input), input->length, limit, words);
    connection->wants_input = result == PARSE_MORE;
    if (result == PARSE_MORE || !has_output_room(connection))
        return false;
    if (result == PARSE_FAULT) {
        if (command_refuse(connection, "ERR Protocol error: %s", connection->parser.fault))
            connection_leave(connection);
        return false;
    }
    if ((words->count > 0 && !commands_run(connection, words)) ||
        connection->stage != CONNECTION_OPEN)
        return false;
    buffer_consume(input, connection->parser.checked);
    connection->parser = (struct parser){0};
    connection->input_since_ms = redis_now_ms(connection->redis);
    return true;
}

static void run_commands(struct connection *connection)
{
    reading_continue(connection);
    int count = 0;
    while (count < COMMANDS_PER_TURN && run_next_command(connection))
        count++;
    connection->writing.admitted = false;
    if (count == COMMANDS_PER_TURN)
        connection_wake(connection);
    if (count > 0)
        buffer_shrink(&connection->input);
}

static bool is_finished(const struct connection *connection)
{
    if (connection->input.failed || connection->out.buffer.failed ||
        connection->subscriptions.failed ||
        (connection->hung_up && connection->waiting_in == &connection->redis->fetching.blocked))
        return true;
    return connection->input_ended && connection->out.buffer.length == 0 &&
           connection->writing.in_flight == 0 &&
           (connection->stage != CONNECTION_OPEN || connection->wants_input);
}

void traffic_serve(struct connection *connection)
{
    connection->starved = false;
    if (connection->stage == CONNECTION_OPEN)
        run_commands(connection);
    size_t unsent = connection->out.buffer.length;
    traffic_flush(connection);
    if (connection->stage == CONNECTION_CLOSED)
        return;
    /* Whatever waited for that room gets no other event, if everything went. */
    if (connection->out.buffer.length < unsent && !connection->wants_input)
        connection_wake(connection);
    if (connection->stage == CONNECTION_LEAVING && connection->out.buffer.length == 0) {
        connection->stage = CONNECTION_LINGERING;
        buffer_clear(&connection->input);
        net_linger(connection->net);
    }
    watch(connection);
    if (!connection->starved)
        connection_leave_line(connection);
    if (is_finished(connection))
        connection_close(connection);
}
