#include "tests/bench/drivers/wire.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#define READ_BYTES (256 * 1024)
#define FORMAT_BYTES 512

static char *reserve(struct bytes *bytes, size_t length)
{
    if (bytes->data == NULL || bytes->length + length > bytes->room) {
        bytes->room = 2 * (bytes->length + length) + 1;
        char *larger = realloc(bytes->data, bytes->room);
        need(larger != NULL, "allocate memory");
        bytes->data = larger;
    }
    return bytes->data + bytes->length;
}

void bytes_add(struct bytes *bytes, const void *data, size_t length)
{
    memcpy(reserve(bytes, length), data, length);
    bytes->length += length;
}

void bytes_format(struct bytes *bytes, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(reserve(bytes, FORMAT_BYTES), FORMAT_BYTES, format, values);
    va_end(values);
    need(length >= 0 && length < FORMAT_BYTES, "format a request");
    bytes->length += (size_t)length;
}

void wire_open(struct wire *wire, uint64_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct timeval patience = {.tv_sec = PATIENCE_NS / SECOND};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    need(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
             setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
             setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
             setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0,
         "connect");
    *wire = (struct wire){.fd = fd};
}

void wire_start_tls(struct wire *wire)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    wire->tls = context != NULL ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    need(wire->tls != NULL && SSL_set_fd(wire->tls, wire->fd) && SSL_connect(wire->tls) == 1,
         "start TLS");
    SSL_set_read_ahead(wire->tls, 1);
}

void wire_flush(struct wire *wire)
{
    for (size_t sent = 0; sent < wire->out.length;) {
        const char *rest = wire->out.data + sent;
        size_t length = wire->out.length - sent;
        ssize_t count = wire->tls != NULL ? SSL_write(wire->tls, rest, (int)length)
                                          : send(wire->fd, rest, length, 0);
        need(count > 0, "send");
        sent += (size_t)count;
    }
    wire->out.length = 0;
}

static size_t untaken(const struct wire *wire)
{
    return wire->in.length - wire->taken;
}

static bool receive(struct wire *wire, int flags)
{
    if (wire->taken > 0) {
        memmove(wire->in.data, wire->in.data + wire->taken, untaken(wire));
        wire->in.length -= wire->taken;
        wire->taken = 0;
    }
    char *room = reserve(&wire->in, READ_BYTES);
    ssize_t count = wire->tls != NULL ? SSL_read(wire->tls, room, READ_BYTES)
                                      : recv(wire->fd, room, READ_BYTES, flags);
    if (count == 0)
        fail("the server closed the connection");
    if (count < 0 && errno == EAGAIN && flags == MSG_DONTWAIT)
        return false;
    need(count > 0, "receive");
    wire->in.length += (size_t)count;
    return true;
}

bool wire_ready(struct wire *wire, uint64_t wait_ns)
{
    if (untaken(wire) > 0)
        return true;
    if (wait_ns == WORKLOAD_FOREVER || wire->tls != NULL) /* which is for one request at a time */
        return receive(wire, 0);
    struct timespec wait = clock_timespec(wait_ns);
    if (wait_ns > 0 && ppoll(&(struct pollfd){wire->fd, POLLIN, 0}, 1, &wait, NULL) <= 0)
        return false;
    return receive(wire, MSG_DONTWAIT);
}

char *wire_take(struct wire *wire, size_t length)
{
    while (untaken(wire) < length)
        receive(wire, 0);
    wire->taken += length;
    return wire->in.data + wire->taken - length;
}

char *wire_line(struct wire *wire)
{
    char *end;
    while (untaken(wire) == 0 ||
           (end = memchr(wire->in.data + wire->taken, '\r', untaken(wire) - 1)) == NULL)
        receive(wire, 0);
    *end = '\0';
    return wire_take(wire, (size_t)(end - wire->in.data) - wire->taken + 2);
}
