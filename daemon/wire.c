/*
 * The socket is ours, and libuv only polls it. Traffic is light, so the kernel's send buffer is all
 * the queue there is. (A uv_tcp_t is also closed by a raw system call, after which ThreadSanitizer
 * mistakes the next file with that number for the socket.)
 */
#include "daemon/wire.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/invariant.h"
#include "net/listener.h"

#define SEND_BUFFER_BYTES (128 * 1024)

/*
 * A session is mostly silent, so only keep-alives find a host that lost power. Its kernel answers
 * them, which leaves the link to a frozen process standing.
 */
#define KEEPALIVE_SECONDS 2
#define UNANSWERED_MS 10000

struct frame_header {
    uint32_t length;
    uint16_t kind;
    uint16_t flags;
};

struct wire {
    int fd; /* -1 if there never was a socket, and then `poll` is not in use */
    uv_poll_t poll;
    uv_timer_t timer;
    const struct wire_handlers *handlers;
    void *owner;
    int open_handles;
    int failure; /* an errno value, on its way to the owner through the timer */
    bool closed;
    size_t filled;
    uint8_t buffer[sizeof(struct frame_header) + FRAME_MAX_BYTES];
};

static void on_timer(uv_timer_t *timer)
{
    struct wire *wire = timer->data;
    wire->handlers->broken(wire->owner, wire->failure != 0
                                            ? uv_strerror(uv_translate_sys_error(wire->failure))
                                            : "no answer came in time");
}

static void fail_soon(struct wire *wire, int failure)
{
    wire->failure = failure;
    if (wire->fd >= 0)
        uv_poll_stop(&wire->poll);
    uv_timer_start(&wire->timer, on_timer, 0, 0);
}

static void deliver_frames(struct wire *wire)
{
    size_t start = 0;
    struct frame_header header;
    while (!wire->closed && wire->filled - start >= sizeof header) {
        memcpy(&header, wire->buffer + start, sizeof header);
        if (header.length > FRAME_MAX_BYTES) {
            wire->handlers->broken(wire->owner, "it does not speak Baton's peer protocol");
            return;
        }
        if (wire->filled - start - sizeof header < header.length)
            break;
        wire->handlers->frame(wire->owner, header.kind, wire->buffer + start + sizeof header,
                              header.length);
        start += sizeof header + header.length;
    }
    wire->filled -= start;
    memmove(wire->buffer, wire->buffer + start, wire->filled);
}

/* libuv reports every error on a socket as EBADF, and stops polling it. */
static int pending_error(const struct wire *wire, int status)
{
    int failure = 0;
    (void)getsockopt(wire->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure == 0 && status < 0 ? ECONNRESET : failure;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct wire *wire = poll->data;
    /* Read even after an error: a refusing peer's hello may have come before its reset. */
    if (status < 0)
        fail_soon(wire, pending_error(wire, status));
    ssize_t length =
        recv(wire->fd, wire->buffer + wire->filled, sizeof wire->buffer - wire->filled, 0);
    if (length > 0) {
        wire->filled += (size_t)length;
        deliver_frames(wire);
    } else if (status == 0 && length == 0) {
        wire->handlers->broken(wire->owner, "the other end closed the connection");
    } else if (status == 0 && errno != EAGAIN && errno != EINTR) {
        fail_soon(wire, errno);
    }
}

static void set_option(const struct wire *wire, int level, int name, int value)
{
    (void)setsockopt(wire->fd, level, name, &value, sizeof value);
}

static void start_reading(struct wire *wire)
{
    set_option(wire, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(wire, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES);
    set_option(wire, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(wire, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(wire, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    set_option(wire, IPPROTO_TCP, TCP_USER_TIMEOUT, UNANSWERED_MS);
    uv_poll_start(&wire->poll, UV_READABLE, on_readable);
}

static struct wire *make_wire(uv_loop_t *loop, const struct wire_handlers *handlers, void *owner)
{
    struct wire *wire = calloc(1, sizeof *wire);
    if (wire == NULL)
        return NULL;
    wire->fd = -1;
    uv_timer_init(loop, &wire->timer);
    wire->timer.data = wire;
    wire->open_handles = 1;
    wire_hand_over(wire, handlers, owner);
    return wire;
}

static bool take_socket(struct wire *wire, int fd)
{
    int result = uv_poll_init(wire->timer.loop, &wire->poll, fd);
    if (result != 0) {
        close(fd);
        fail_soon(wire, -result);
        return false;
    }
    wire->fd = fd;
    wire->poll.data = wire;
    wire->open_handles++;
    return true;
}

struct wire *wire_adopt(uv_loop_t *loop, int fd, const struct wire_handlers *handlers, void *owner)
{
    struct wire *wire = make_wire(loop, handlers, owner);
    if (wire == NULL)
        close(fd);
    else if (take_socket(wire, fd))
        start_reading(wire);
    return wire;
}

static void on_connect(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct wire *wire = poll->data;
    int failure = pending_error(wire, status);
    if (failure != 0) {
        fail_soon(wire, failure);
        return;
    }
    start_reading(wire);
    wire->handlers->connected(wire->owner);
}

static void start_connecting(struct wire *wire, struct sockaddr_storage from,
                             const struct sockaddr *to)
{
    if (from.ss_family == AF_INET6)
        ((struct sockaddr_in6 *)&from)->sin6_port = 0;
    else
        ((struct sockaddr_in *)&from)->sin_port = 0;
    /* The port that the kernel picks may be that of a member on this host, about to start. */
    set_option(wire, SOL_SOCKET, SO_REUSEADDR, 1);
    socklen_t length = socket_address_length(to);
    if (bind(wire->fd, (struct sockaddr *)&from, length) != 0 ||
        (connect(wire->fd, to, length) != 0 && errno != EINPROGRESS))
        fail_soon(wire, errno);
    else
        uv_poll_start(&wire->poll, UV_WRITABLE, on_connect);
}

struct wire *wire_dial(uv_loop_t *loop, const struct sockaddr_storage *from,
                       const struct sockaddr_storage *to, const struct wire_handlers *handlers,
                       void *owner)
{
    struct wire *wire = make_wire(loop, handlers, owner);
    if (wire == NULL)
        return NULL;
    int fd = socket(to->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        fail_soon(wire, errno);
    else if (take_socket(wire, fd))
        start_connecting(wire, *from, (const struct sockaddr *)to);
    return wire;
}

void wire_hand_over(struct wire *wire, const struct wire_handlers *handlers, void *owner)
{
    wire->handlers = handlers;
    wire->owner = owner;
}

void wire_set_deadline(struct wire *wire, uint64_t delay_ms)
{
    if (wire->failure != 0)
        return;
    if (delay_ms == 0)
        uv_timer_stop(&wire->timer);
    else
        uv_timer_start(&wire->timer, on_timer, delay_ms, 0);
}

void wire_send(struct wire *wire, enum frame_kind kind, const void *bytes, size_t length)
{
    assert(length <= FRAME_MAX_BYTES);
    /* Nothing may follow a frame that was lost. */
    if (wire->failure != 0)
        return;
    struct frame_header header = {.length = (uint32_t)length, .kind = (uint16_t)kind};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)bytes, length}};
    ssize_t sent =
        sendmsg(wire->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent != (ssize_t)(sizeof header + length))
        fail_soon(wire, sent >= 0 || errno == EAGAIN ? ENOBUFS : errno);
}

static void on_closed(uv_handle_t *handle)
{
    struct wire *wire = handle->data;
    if (--wire->open_handles == 0)
        free(wire);
}

void wire_close(struct wire *wire)
{
    wire->closed = true;
    uv_close((uv_handle_t *)&wire->timer, on_closed);
    if (wire->fd >= 0) {
        uv_close((uv_handle_t *)&wire->poll, on_closed);
        close(wire->fd);
    }
}
