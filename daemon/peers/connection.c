/* Traffic is light, so the kernel's send buffer is all the queue there is. */
#include "daemon/peers/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/invariant.h"
#include "net/connection.h"

/*
 * A session is mostly silent, so only keep-alives find a host that lost power. Its kernel answers
 * them, which leaves the link to a frozen process standing.
 */
static const struct socket_tuning tuning = {
    .keepalive_idle_s = 2,
    .keepalive_interval_s = 2,
    .unanswered_ms = 10000,
    .send_buffer_bytes = 128 * 1024,
};

struct frame_header {
    uint32_t length;
    uint16_t kind;
    uint16_t flags;
};

struct peer_connection {
    struct net_connection *net;
    const struct peer_handlers *handlers;
    void *owner;
    bool working; /* it has connected, and no read or write has failed */
    bool has_frames;
    bool closed;
    size_t filled;
    uint8_t buffer[sizeof(struct frame_header) + FRAME_MAX_BYTES];
};

static void deliver_frames(struct peer_connection *connection)
{
    size_t start = 0;
    struct frame_header header;
    while (!connection->closed && connection->filled - start >= sizeof header) {
        memcpy(&header, connection->buffer + start, sizeof header);
        if (header.length > FRAME_MAX_BYTES) {
            connection->handlers->broken(connection->owner,
                                         "it does not speak Baton's peer protocol");
            return;
        }
        if (connection->filled - start - sizeof header < header.length)
            break;
        connection->handlers->frame(connection->owner, header.kind,
                                    connection->buffer + start + sizeof header, header.length);
        start += sizeof header + header.length;
    }
    connection->filled -= start;
    memmove(connection->buffer, connection->buffer + start, connection->filled);
}

/* Gives what socket_read() did. */
static ssize_t receive(struct peer_connection *connection)
{
    ssize_t length = socket_read(&connection->net->socket, connection->buffer + connection->filled,
                                 sizeof connection->buffer - connection->filled, SOCKET_TAKE);
    if (length > 0) {
        connection->filled += (size_t)length;
        deliver_frames(connection);
    }
    return length;
}

static void break_soon(struct peer_connection *connection, int cause)
{
    connection->working = false;
    net_break_soon(connection->net, cause);
}

static void on_ready(void *owner, int events)
{
    (void)events;
    struct peer_connection *connection = owner;
    if (!connection->has_frames) {
        connection->handlers->readable(connection->owner);
        return;
    }
    ssize_t result = receive(connection);
    if (connection->closed)
        return;
    if (result == SOCKET_ENDED)
        connection->handlers->broken(connection->owner, "the other end closed the connection");
    else if (result < 0)
        break_soon(connection, (int)-result);
}

const char *peer_connection_failure(int cause)
{
    return cause == NET_DEADLINE_PASSED ? "no answer came in time"
                                        : uv_strerror(uv_translate_sys_error(cause));
}

static void on_broken(void *owner, int cause)
{
    struct peer_connection *connection = owner;
    /* A refusing peer's hello may have come before its reset. */
    bool may_have_input = connection->working && cause != NET_DEADLINE_PASSED;
    connection->working = false;
    if (may_have_input && connection->has_frames)
        (void)receive(connection);
    else if (may_have_input)
        connection->handlers->readable(connection->owner);
    if (!connection->closed)
        connection->handlers->broken(connection->owner, peer_connection_failure(cause));
}

static void start_reading(struct peer_connection *connection)
{
    connection->working = true;
    socket_tune(&connection->net->socket, &tuning);
    net_watch(connection->net, UV_READABLE);
}

static void on_connected(void *owner)
{
    struct peer_connection *connection = owner;
    start_reading(connection);
    connection->handlers->connected(connection->owner);
}

static const struct net_handlers net_handlers = {on_connected, on_ready, on_broken, free};

/* Takes over `net`, which may be NULL. */
static struct peer_connection *wrap(struct net_connection *net,
                                    const struct peer_handlers *handlers, void *owner)
{
    if (net == NULL)
        return NULL;
    struct peer_connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL) {
        net_close(net);
        errno = ENOMEM;
        return NULL;
    }
    connection->net = net;
    net_hand_over(net, &net_handlers, connection);
    peer_connection_hand_over(connection, handlers, owner);
    return connection;
}

struct peer_connection *peer_connection_adopt(uv_loop_t *loop, int fd,
                                              const struct peer_handlers *handlers, void *owner)
{
    struct peer_connection *connection =
        wrap(net_adopt(loop, (struct net_socket){.fd = fd}, &net_handlers, NULL), handlers, owner);
    if (connection != NULL)
        start_reading(connection);
    return connection;
}

struct peer_connection *peer_connection_dial(uv_loop_t *loop, const struct sockaddr_storage *from,
                                             const struct sockaddr_storage *to,
                                             const struct peer_handlers *handlers, void *owner)
{
    return wrap(net_dial(loop, from, to, &net_handlers, NULL), handlers, owner);
}

void peer_connection_hand_over(struct peer_connection *connection,
                               const struct peer_handlers *handlers, void *owner)
{
    connection->handlers = handlers;
    connection->owner = owner;
}

struct net_socket *peer_connection_socket(struct peer_connection *connection)
{
    return &connection->net->socket;
}

void peer_connection_begin_frames(struct peer_connection *connection)
{
    connection->has_frames = true;
}

void peer_connection_set_deadline(struct peer_connection *connection, uint64_t delay_ms)
{
    net_set_deadline(connection->net, delay_ms);
}

void peer_connection_send(struct peer_connection *connection, enum frame_kind kind,
                          const void *bytes, size_t length)
{
    assert(length <= FRAME_MAX_BYTES);
    /* Nothing may follow a frame that was lost. */
    if (!connection->working)
        return;
    struct frame_header header = {.length = (uint32_t)length, .kind = (uint16_t)kind};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)bytes, length}};
    ssize_t sent = socket_write(&connection->net->socket, parts, 2);
    if (sent != (ssize_t)(sizeof header + length))
        break_soon(connection, sent >= 0 ? ENOBUFS : (int)-sent);
}

void peer_connection_close(struct peer_connection *connection)
{
    connection->closed = true;
    net_close(connection->net);
}
