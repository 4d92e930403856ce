/* Frames of common/wire/network.h on their way into a socket that may take only part of them. */
#ifndef BATON_NET_NETWORK_OUTPUT_H
#define BATON_NET_NETWORK_OUTPUT_H

#include "common/wire/network.h"
#include "net/socket.h"

/* A few messages, then at most one DATA frame, whose bytes stay in their queue. Starts zeroed. */
struct network_output {
    uint8_t bytes[2 * NETWORK_MESSAGE_BYTES];
    size_t length;
    size_t written;
    uint64_t position; /* what is left of the DATA frame */
    uint64_t end;
    bool overrun; /* a frame had no room, which breaks the connection: the library never aborts */
};

/* Only then may the next lot of frames be added. */
static inline bool network_output_is_idle(const struct network_output *output)
{
    return output->length == 0 && output->position == output->end;
}

void network_output_message(struct network_output *output, enum network_kind kind,
                            const void *message, size_t length);
void network_output_data(struct network_output *output, struct stream_span span);

/* Writes what the socket takes. False if the connection is broken. */
bool network_output_flush(struct network_output *output, struct net_socket *socket,
                          const struct ring *data);

/* For both ends. The kernel notices within a minute that a host has vanished. */
extern const struct socket_tuning network_tuning;

#endif
