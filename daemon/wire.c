#include "daemon/wire.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/invariant.h"

#define MAX_UNSENT_BYTES (256 * KIB)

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

struct outgoing {
    uv_write_t request;
    uint8_t bytes[];
};

struct wire {
    uv_tcp_t tcp;
    uv_timer_t timer;
    uv_connect_t connect;
    const struct wire_handlers *handlers;
    void *owner;
    int open_handles;
    int failure; /* a libuv code, on its way to the owner through the timer */
    bool closed;
    size_t filled;
    uint8_t buffer[sizeof(struct frame_header) + FRAME_MAX_BYTES];
};

static const char *describe(int failure)
{
    return failure == UV_EOF ? "the other end closed the connection" : uv_strerror(failure);
}

static void on_timer(uv_timer_t *timer)
{
    struct wire *wire = timer->data;
    wire->handlers->broken(wire->owner,
                           wire->failure != 0 ? describe(wire->failure) : "no answer came in time");
}

static void check(struct wire *wire, int result)
{
    if (result >= 0 || wire->closed || wire->failure != 0)
        return;
    wire->failure = result;
    uv_timer_start(&wire->timer, on_timer, 0, 0);
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *space)
{
    (void)suggested;
    struct wire *wire = handle->data;
    space->base = (char *)wire->buffer + wire->filled;
    space->len = sizeof wire->buffer - wire->filled;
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

static void on_read(uv_stream_t *stream, ssize_t length, const uv_buf_t *space)
{
    (void)space;
    struct wire *wire = stream->data;
    if (length < 0) {
        wire->handlers->broken(wire->owner, describe((int)length));
        return;
    }
    wire->filled += (size_t)length;
    deliver_frames(wire);
}

static void set_option(struct wire *wire, int level, int name, int value)
{
    int fd;
    if (uv_fileno((uv_handle_t *)&wire->tcp, &fd) == 0)
        (void)setsockopt(fd, level, name, &value, sizeof value);
}

static void start_reading(struct wire *wire)
{
    set_option(wire, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(wire, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(wire, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(wire, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    set_option(wire, IPPROTO_TCP, TCP_USER_TIMEOUT, UNANSWERED_MS);
    check(wire, uv_read_start((uv_stream_t *)&wire->tcp, on_allocate, on_read));
}

static struct wire *make_wire(uv_loop_t *loop, const struct wire_handlers *handlers, void *owner)
{
    struct wire *wire = calloc(1, sizeof *wire);
    if (wire == NULL)
        return NULL;
    uv_tcp_init(loop, &wire->tcp);
    uv_timer_init(loop, &wire->timer);
    wire->tcp.data = wire;
    wire->timer.data = wire;
    wire->open_handles = 2;
    wire_hand_over(wire, handlers, owner);
    return wire;
}

struct wire *wire_adopt(uv_loop_t *loop, int fd, const struct wire_handlers *handlers, void *owner)
{
    struct wire *wire = make_wire(loop, handlers, owner);
    if (wire != NULL && uv_tcp_open(&wire->tcp, fd) == 0) {
        start_reading(wire);
        return wire;
    }
    if (wire != NULL)
        wire_close(wire);
    close(fd);
    return NULL;
}

static void on_connect(uv_connect_t *request, int status)
{
    struct wire *wire = request->handle->data;
    check(wire, status);
    if (wire->closed || wire->failure != 0)
        return;
    start_reading(wire);
    wire->handlers->connected(wire->owner);
}

struct wire *wire_dial(uv_loop_t *loop, const struct sockaddr_storage *from,
                       const struct sockaddr_storage *to, const struct wire_handlers *handlers,
                       void *owner)
{
    struct wire *wire = make_wire(loop, handlers, owner);
    if (wire == NULL)
        return NULL;
    struct sockaddr_storage source = *from;
    if (source.ss_family == AF_INET6)
        ((struct sockaddr_in6 *)&source)->sin6_port = 0;
    else
        ((struct sockaddr_in *)&source)->sin_port = 0;
    check(wire, uv_tcp_bind(&wire->tcp, (const struct sockaddr *)&source, 0));
    if (wire->failure == 0)
        check(wire,
              uv_tcp_connect(&wire->connect, &wire->tcp, (const struct sockaddr *)to, on_connect));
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

static void on_written(uv_write_t *request, int status)
{
    check(request->handle->data, status);
    free(request);
}

static int start_write(uv_stream_t *stream, struct frame_header header, const void *bytes)
{
    if (uv_stream_get_write_queue_size(stream) > MAX_UNSENT_BYTES)
        return UV_ENOBUFS;
    size_t size = sizeof header + header.length;
    struct outgoing *outgoing = malloc(sizeof *outgoing + size);
    if (outgoing == NULL)
        return UV_ENOMEM;
    memcpy(outgoing->bytes, &header, sizeof header);
    memcpy(outgoing->bytes + sizeof header, bytes, header.length);
    uv_buf_t whole = {.base = (char *)outgoing->bytes, .len = size};
    int result = uv_write(&outgoing->request, stream, &whole, 1, on_written);
    if (result != 0)
        free(outgoing);
    return result;
}

void wire_send(struct wire *wire, enum frame_kind kind, const void *bytes, size_t length)
{
    assert(length <= FRAME_MAX_BYTES);
    struct frame_header header = {.length = (uint32_t)length, .kind = (uint16_t)kind};
    /* Nothing may follow a frame that was lost. */
    if (wire->failure == 0)
        check(wire, start_write((uv_stream_t *)&wire->tcp, header, bytes));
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
    uv_close((uv_handle_t *)&wire->tcp, on_closed);
    uv_close((uv_handle_t *)&wire->timer, on_closed);
}
