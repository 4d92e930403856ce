/* From a connection's socket: its entry, and then requests, which the member checks itself. */
#include "common/base/log.h"
#include "net/tls.h"
#include "ports/native/connection.h"

#define READS_A_TURN 16

static bool garbled(const struct native_connection *connection)
{
    log_nuisance("closed the connection of %s: it sent a garbled frame",
                 caller_text(&connection->caller).text);
    return false;
}

static bool take_message(struct native_connection *connection)
{
    uint16_t kind = connection->parser.header.kind;
    if (connection->session.queued == NULL && kind == NETWORK_ENTRY)
        return native_enter(connection, &connection->parser.message.entry);
    if (connection->session.queued == NULL ||
        (kind != NETWORK_PING && kind != NETWORK_ASK_DATAGRAMS))
        return garbled(connection);
    connection->notice_owed = true;
    connection->offer_owed |= kind == NETWORK_ASK_DATAGRAMS;
    return true;
}

static void seek_room(struct native_connection *connection)
{
    const struct network_header *header = &connection->parser.header;
    connection->paused = !memory_admit(&connection->memory, header->position + header->length);
    connection->got_room |= !connection->paused;
}

static bool take_input(struct native_connection *connection, struct network_input *input)
{
    while (!connection->paused && connection->denial == NULL) {
        struct stream_piece piece;
        switch (network_parse(&connection->parser, input, &piece)) {
        case NETWORK_NEEDS_MORE:
            return true;
        case NETWORK_HAS_MESSAGE:
            if (!take_message(connection))
                return false;
            break;
        case NETWORK_BEGINS_DATA:
            if (connection->session.queued == NULL ||
                connection->parser.header.position > connection->session.link.requests.position)
                return garbled(connection);
            seek_room(connection);
            break;
        case NETWORK_HAS_DATA:
            if (stream_take(&connection->session.link.requests, piece) != STREAM_TAKEN)
                return garbled(connection);
            if (network_is_between_frames(&connection->parser)) {
                link_publish(&connection->session.link);
                /* A client waits for this word before it goes back to datagrams. */
                connection->notice_owed |= connection->datagrams.offered;
                connection->sender.piece_bytes = 0;
            }
            break;
        default:
            return garbled(connection);
        }
    }
    return true;
}

/* It peeks, so that what cannot be taken yet stays in the socket and holds the client back. */
bool native_read(struct native_connection *connection)
{
    struct net_socket *socket = &connection->net->socket;
    static uint8_t bytes[TLS_RECORD_BYTES];
    /* Its pings may be stuck behind its requests. */
    connection->pulse_owed = true;
    if (connection->paused)
        seek_room(connection);
    for (int i = 0; i < READS_A_TURN && !connection->paused; i++) {
        ssize_t length = socket_read(socket, bytes, sizeof bytes, SOCKET_PEEK);
        if (length <= 0)
            return length == 0;
        struct network_input input = {bytes, (size_t)length};
        bool sound = take_input(connection, &input);
        size_t taken = (size_t)length - input.length;
        if (!sound || socket_read(socket, bytes, taken, SOCKET_SKIP) != (ssize_t)taken)
            return false;
        if (!socket_has_input(socket) || connection->denial != NULL)
            break;
    }
    return true;
}
