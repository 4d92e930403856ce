/*
 * The socket is ours, and libuv only polls it. A uv_tcp_t is closed by a raw system call, after
 * which ThreadSanitizer mistakes the next file with that number for the socket.
 */
#include "net/connection.h"

#include <errno.h>
#include <stdlib.h>

#define LINGER_MS 2000

struct net_connection *net_adopt(uv_loop_t *loop, struct net_socket socket,
                                 const struct net_handlers *handlers, void *owner)
{
    struct net_connection *connection = calloc(1, sizeof *connection);
    int cause = connection == NULL ? ENOMEM : -uv_poll_init(loop, &connection->poll, socket.fd);
    if (cause != 0) {
        free(connection);
        socket_close(&socket);
        errno = cause;
        return NULL;
    }
    uv_timer_init(loop, &connection->timer);
    uv_idle_init(loop, &connection->backlog);
    connection->poll.data = connection->timer.data = connection->backlog.data = connection;
    connection->open_handles = 3;
    connection->socket = socket;
    net_hand_over(connection, handlers, owner);
    return connection;
}

/* libuv reports every error on a socket as EBADF, and stops polling it. */
static int failure_of(const struct net_connection *connection, int status)
{
    int cause = socket_error(&connection->socket);
    return cause == 0 && status < 0 ? ECONNRESET : cause;
}

static void on_connect(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct net_connection *connection = poll->data;
    int cause = failure_of(connection, status);
    uv_poll_stop(poll);
    if (cause != 0)
        connection->handlers->broken(connection->owner, cause);
    else
        connection->handlers->connected(connection->owner);
}

struct net_connection *net_dial(uv_loop_t *loop, const struct sockaddr_storage *from,
                                const struct sockaddr_storage *to,
                                const struct net_handlers *handlers, void *owner)
{
    struct net_socket socket;
    int cause = socket_dial(&socket, from, to);
    if (cause != 0) {
        errno = cause;
        return NULL;
    }
    struct net_connection *connection = net_adopt(loop, socket, handlers, owner);
    if (connection != NULL)
        uv_poll_start(&connection->poll, UV_WRITABLE, on_connect);
    return connection;
}

void net_hand_over(struct net_connection *connection, const struct net_handlers *handlers,
                   void *owner)
{
    connection->handlers = handlers;
    connection->owner = owner;
}

static bool has_backlog(const struct net_connection *connection)
{
    return (connection->events & UV_READABLE) != 0 && connection->failure == 0 &&
           socket_has_input(&connection->socket);
}

static void on_backlog(uv_idle_t *backlog)
{
    struct net_connection *connection = backlog->data;
    if (has_backlog(connection))
        connection->handlers->ready(connection->owner, UV_READABLE);
    else
        uv_idle_stop(backlog);
}

static void watch_backlog(struct net_connection *connection)
{
    if (has_backlog(connection))
        uv_idle_start(&connection->backlog, on_backlog);
}

static void on_events(uv_poll_t *poll, int status, int events)
{
    struct net_connection *connection = poll->data;
    if (status < 0)
        connection->handlers->broken(connection->owner, failure_of(connection, status));
    else
        connection->handlers->ready(connection->owner, events);
    watch_backlog(connection);
}

void net_watch(struct net_connection *connection, int events)
{
    if (events != connection->events && connection->failure == 0)
        uv_poll_start(&connection->poll, events, on_events);
    connection->events = events;
    watch_backlog(connection);
}

static void on_timer(uv_timer_t *timer)
{
    struct net_connection *connection = timer->data;
    connection->handlers->broken(connection->owner, connection->failure != 0 ? connection->failure
                                                                             : NET_DEADLINE_PASSED);
}

void net_set_deadline(struct net_connection *connection, uint64_t delay_ms)
{
    if (connection->failure != 0)
        return;
    if (delay_ms == 0)
        uv_timer_stop(&connection->timer);
    else
        uv_timer_start(&connection->timer, on_timer, delay_ms, 0);
}

void net_linger(struct net_connection *connection)
{
    socket_end_output(&connection->socket);
    net_set_deadline(connection, LINGER_MS);
}

void net_break_soon(struct net_connection *connection, int cause)
{
    connection->failure = cause;
    uv_poll_stop(&connection->poll);
    uv_timer_start(&connection->timer, on_timer, 0, 0);
}

void net_trust(struct net_connection *connection)
{
    if (!connection->stranger)
        return;
    connection->stranger = false;
    TAILQ_REMOVE(&connection->quota->strangers, connection, strangers);
    connection->quota->stranger_count--;
    connection->quota->stranger_places -= connection->places;
    net_set_deadline(connection, 0);
}

static void leave_quota(struct net_connection *connection)
{
    net_trust(connection);
    if (connection->quota != NULL)
        connection->quota->count -= connection->places;
    connection->quota = NULL;
}

static void on_closed(uv_handle_t *handle)
{
    struct net_connection *connection = handle->data;
    if (--connection->open_handles > 0)
        return;
    if (connection->handlers->closed != NULL)
        connection->handlers->closed(connection->owner);
    free(connection);
}

void net_close(struct net_connection *connection)
{
    leave_quota(connection);
    uv_close((uv_handle_t *)&connection->timer, on_closed);
    uv_close((uv_handle_t *)&connection->backlog, on_closed);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    socket_close(&connection->socket);
}

void net_quota_init(struct net_quota *quota, size_t max_count, size_t max_strangers,
                    uint64_t stranger_ms)
{
    *quota = (struct net_quota){
        .max_count = max_count, .max_strangers = max_strangers, .stranger_ms = stranger_ms};
    TAILQ_INIT(&quota->strangers);
}

bool net_quota_make_room(struct net_quota *quota)
{
    struct net_connection *oldest = TAILQ_FIRST(&quota->strangers);
    if (oldest != NULL &&
        (quota->stranger_count == quota->max_strangers || quota->count == quota->max_count))
        oldest->handlers->broken(oldest->owner, ECONNABORTED);
    return quota->count < quota->max_count;
}

bool net_quota_widen(struct net_connection *connection, size_t places)
{
    struct net_quota *quota = connection->quota;
    size_t more = places - connection->places;
    if (net_free_places(connection) < places)
        return false;
    while (quota->count + more > quota->max_count) {
        struct net_connection *oldest = TAILQ_FIRST(&quota->strangers);
        if (oldest == connection)
            oldest = TAILQ_NEXT(oldest, strangers);
        oldest->handlers->broken(oldest->owner, ECONNABORTED);
    }
    connection->places = places;
    quota->count += more;
    quota->stranger_places += connection->stranger ? more : 0;
    return true;
}

size_t net_free_places(const struct net_connection *connection)
{
    const struct net_quota *quota = connection->quota;
    return quota->max_count - (quota->count - quota->stranger_places) +
           (connection->stranger ? 0 : connection->places);
}

void net_quota_add(struct net_quota *quota, struct net_connection *connection, bool stranger)
{
    leave_quota(connection);
    connection->quota = quota;
    connection->places = 1;
    quota->count++;
    if (!stranger)
        return;
    connection->stranger = true;
    TAILQ_INSERT_TAIL(&quota->strangers, connection, strangers);
    quota->stranger_count++;
    quota->stranger_places++;
    net_set_deadline(connection, quota->stranger_ms);
}
