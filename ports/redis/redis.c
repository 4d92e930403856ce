/* The Redis port: moves each connection's bytes, and runs its commands as memory and order allow.
 */
#include <stdlib.h>

#include "ports/redis/budget.h"
#include "ports/redis/commands.h"
#include "ports/redis/login.h"
#include "ports/redis/transaction.h"
#include "ports/redis/views.h"

#define COMMANDS_PER_TURN 1024
#define RECEIVE_BYTES (64 * KIB)
#define TICK_MS 100

static uv_timer_t tick;

/* How many bytes may be read now. A large request gets all its memory at once, so it can finish. */
static size_t input_room(struct connection *connection)
{
    struct buffer *input = &connection->input;
    if (connection->input_ended)
        return 0;
    if (connection->stage != CONNECTION_OPEN)
        return RECEIVE_BYTES;
    if (connection->is_stranded)
        return 0;
    bool frugal = connection->net->stranger || budget_is_tight();
    size_t step = frugal ? REDIS_SMALL_BUFFER_BYTES : RECEIVE_BYTES;
    size_t goal = step;
    if (connection->wants_input && connection->parser.needed > max_u64(input->length, step))
        goal = connection->parser.needed;
    else if (connection->wants_input && input->length >= step)
        goal = input->length + step;
    if (goal <= input->length || !budget_allows(connection, input, goal))
        return 0;
    if (goal == connection->parser.needed && goal > input->capacity) {
        connection->input_since_ms = redis_now_ms();
        buffer_reserve(input, goal + 2 * KIB);
    }
    return min_u64(goal - input->length, RECEIVE_BYTES);
}

static void receive(struct connection *connection)
{
    static uint8_t received[RECEIVE_BYTES];
    struct known_commit after = arrivals_date(redis_host.arrivals, &connection->backlog);
    size_t room = input_room(connection);
    if (room == 0)
        return;
    ssize_t length = socket_read(&connection->net->socket, received, room, SOCKET_TAKE);
    if (length == SOCKET_ENDED)
        connection->input_ended = connection->hung_up = true;
    else if (length < 0)
        connection_close(connection);
    if (connection->stage != CONNECTION_OPEN)
        return;
    arrivals_note_held(&connection->backlog, &connection->net->socket);
    if (length <= 0)
        return;
    if ((size_t)length < room)
        arrivals_drained(redis_host.arrivals, &connection->backlog);
    if (connection->input.length == 0) {
        connection->input_since_ms = redis_now_ms();
        connection->input_after = after;
    }
    buffer_add(&connection->input, received, (size_t)length);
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

static void watch(struct connection *connection)
{
    int events = (input_room(connection) > 0 ? UV_READABLE : 0) |
                 (connection->out.buffer.length > 0 ? UV_WRITABLE : 0) |
                 (connection->hung_up ? 0 : UV_DISCONNECT);
    if ((events & ~connection->net->events & UV_READABLE) != 0)
        arrivals_watch(redis_host.arrivals, &connection->backlog);
    net_watch(connection->net, events);
}

/* Sends what the socket takes at once. */
static void flush(struct connection *connection)
{
    struct buffer *output = &connection->out.buffer;
    uint64_t now_ms = redis_now_ms();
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

/* False if it has to wait. */
static bool continue_exec(struct connection *connection, struct words *words)
{
    if (!has_output_room(connection))
        return false;
    if (!transaction_next(connection, words))
        return true;
    if (!commands_run(connection, words) || connection->stage != CONNECTION_OPEN)
        return false;
    transaction_advance(connection);
    return true;
}

/* False if there is none, or it has to wait. */
static bool run_next_command(struct connection *connection)
{
    struct buffer *input = &connection->input;
    static struct words words;
    size_t limit =
        connection->net->stranger ? REDIS_STRANGER_REQUEST_BYTES : REDIS_MAX_REQUEST_BYTES;
    connection->wants_input = false;
    if (connection->task.active || connection->transaction.stage == TRANSACTION_COMMITTING)
        return false;
    if (connection_is_in_exec(connection))
        return continue_exec(connection, &words);
    enum parse_result result = PARSE_MORE;
    if (input->length > 0)
        result =
            parse_request(&connection->parser, buffer_bytes(input), input->length, limit, &words);
    connection->wants_input = result == PARSE_MORE;
    if (result == PARSE_MORE || !has_output_room(connection))
        return false;
    if (result == PARSE_FAULT) {
        if (command_refuse(connection, "ERR Protocol error: %s", connection->parser.fault))
            connection_leave(connection);
        return false;
    }
    if ((words.count > 0 && !commands_run(connection, &words)) ||
        connection->stage != CONNECTION_OPEN)
        return false;
    buffer_consume(input, connection->parser.checked);
    connection->parser = (struct parser){0};
    connection->input_since_ms = redis_now_ms();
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
        (connection->hung_up && connection->awaits == AWAITS_NEW_ENTRY))
        return true;
    return connection->input_ended && connection->out.buffer.length == 0 &&
           connection->writing.in_flight == 0 &&
           (connection->stage != CONNECTION_OPEN || connection->wants_input);
}

static void serve(struct connection *connection)
{
    connection->starved = false;
    if (connection->stage == CONNECTION_OPEN)
        run_commands(connection);
    /* Clients turn to another member when they lose their connection, but not for an error. */
    if (connection->is_stranded && connection->wants_input && connection->writing.in_flight == 0)
        connection_leave(connection);
    size_t unsent = connection->out.buffer.length;
    flush(connection);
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

static void end_turn(void)
{
    writes_send();
    views_send();
    fetch_send();
    sentinel_announce();
    budget_share();
}

static void on_tick(uv_timer_t *timer)
{
    struct connection *connection = NULL;
    TAILQ_FOREACH(connection, connections_all(), siblings)
    {
        task_tick(connection);
        audit_flush_requests(&connection->caller, &connection->trims, false);
    }
    fetch_tick();
    budget_tick();
    connections_plan_turn();
    if (TAILQ_EMPTY(connections_all()))
        uv_timer_stop(timer);
}

static void adopt(const struct newcomer *newcomer)
{
    static const struct net_handlers handlers = {
        .ready = on_events, .broken = on_broken, .closed = on_closed};
    struct connection *connection = malloc(sizeof *connection);
    if (connection == NULL) {
        net_close(newcomer->connection);
        return;
    }
    struct buffer empty = {.total = &budget_used_bytes};
    *connection = (struct connection){
        .id = newcomer->id,
        .references = 1,
        .net = newcomer->connection,
        .caller = newcomer->caller,
        .backlog = newcomer->backlog,
        .wants_input = true,
        .input = empty,
        .out = {empty, .version = 2},
        .transaction = {.items = empty, .script = empty},
        .subscriptions = empty,
    };
    net_hand_over(connection->net, &handlers, connection);
    login_open(connection);
    connection_add(connection);
    if (!uv_is_active((uv_handle_t *)&tick))
        uv_timer_start(&tick, on_tick, TICK_MS, TICK_MS);
}

static void open_port(const struct port_host *host)
{
    connections_open(host, serve, end_turn);
    struct upstream_host upstreams = {host->loop, host->sessions,
                                      redis_request_timeout_ms() * MILLISECOND,
                                      connections_plan_turn};
    writes_init(&upstreams);
    views_init(&upstreams);
    fetch_init(&upstreams);
    uv_timer_init(host->loop, &tick);
}

static void close_port(void)
{
    /* Blocked readers just lose their connections, which makes clients go to another member. */
    while (!TAILQ_EMPTY(connections_awaiting(AWAITS_NEW_ENTRY)))
        connection_stop_waiting(TAILQ_FIRST(connections_awaiting(AWAITS_NEW_ENTRY)));
    views_close();
    writes_close();
    fetch_close();
    while (!TAILQ_EMPTY(connections_all())) {
        struct connection *connection = TAILQ_FIRST(connections_all());
        flush(connection);
        connection_close(connection);
    }
    connections_close();
    uv_close((uv_handle_t *)&tick, NULL);
}

const struct port redis_port = {
    .openings = (const char *const[]){"", NULL},
    .takes_tls = true,
    .open = open_port,
    .adopt = adopt,
    .close = close_port,
};
