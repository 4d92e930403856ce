#include "net/network_output.h"

const struct socket_tuning network_tuning = {
    .keepalive_idle_s = 30,
    .keepalive_interval_s = 10,
    .keepalive_probes = 3,
};

static void add_bytes(struct network_output *output, const void *bytes, size_t length)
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
    add_bytes(output, &header, sizeof header);
    add_bytes(output, message, length);
}

void network_output_data(struct network_output *output, struct stream_span span)
{
    struct network_header header = {
        .kind = NETWORK_DATA, .length = (uint32_t)span.length, .position = span.position};
    add_bytes(output, &header, sizeof header);
    output->position = span.position;
    output->end = span.position + span.length;
}

bool network_output_flush(struct network_output *output, struct net_socket *socket,
                          const struct ring *data)
{
    if (output->overrun)
        return false;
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
    ssize_t sent = socket_write(socket, parts, sizeof parts / sizeof *parts);
    if (sent < 0)
        return false;

    size_t own = min_u64((size_t)sent, parts[0].iov_len);
    output->written += own;
    output->position += (size_t)sent - own;
    if (output->written == output->length)
        output->written = output->length = 0;
    return true;
}
