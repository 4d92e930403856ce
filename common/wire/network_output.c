#include "common/wire/network_output.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_EVERY_S 10
#define KEEPALIVE_PROBES 3

void network_output_raw(struct network_output *output, const void *bytes, size_t length)
{
    output->overrun |=
        length > sizeof output->bytes - output->length || output->position != output->end;
    if (output->overrun)
        return;
    if (length > 0)
        memcpy(output->bytes + output->length, bytes, length);
    output->length += length;
}

void network_output_message(struct network_output *output, enum network_kind kind,
                            const void *message, size_t length)
{
    struct network_header header = {.kind = (uint16_t)kind, .length = (uint32_t)length};
    network_output_raw(output, &header, sizeof header);
    network_output_raw(output, message, length);
}

void network_output_data(struct network_output *output, struct parcel parcel)
{
    struct network_header header = {
        .kind = NETWORK_DATA, .length = (uint32_t)parcel.length, .position = parcel.position};
    network_output_raw(output, &header, sizeof header);
    output->position = parcel.position;
    output->end = parcel.position + parcel.length;
}

bool network_output_flush(struct network_output *output, int socket, const struct ring *data)
{
    if (output->overrun) {
        errno = ENOBUFS;
        return false;
    }
    if (network_output_is_idle(output))
        return true;
    struct slice rest = slice_of(NULL, 0);
    if (output->position < output->end)
        rest = ring_slice(data, output->position, output->end - output->position);
    struct iovec parts[] = {
        {output->bytes + output->written, output->length - output->written},
        {(void *)rest.part[0], rest.length[0]},
        {(void *)rest.part[1], rest.length[1]},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = sizeof parts / sizeof *parts};
    ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR;

    size_t own = min_u64((size_t)sent, parts[0].iov_len);
    output->written += own;
    output->position += (size_t)sent - own;
    if (output->written == output->length)
        output->written = output->length = 0;
    return true;
}

static void set_option(int socket, int level, int name, int value)
{
    (void)setsockopt(socket, level, name, &value, sizeof value);
}

void network_tune_socket(int socket)
{
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_EVERY_S);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}
