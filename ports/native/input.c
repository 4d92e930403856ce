/* From a visitor's socket into its session. The node checks the requests themselves. */
#include <errno.h>

#include "common/base/log.h"
#include "ports/native/state.h"

#define READS_A_TURN 4

static bool garbled(const struct visitor *visitor)
{
    log_nuisance("closed the connection of %s: it sent a garbled frame",
                 caller_text(&visitor->caller).text);
    return false;
}

static bool take_message(struct visitor *visitor)
{
    uint16_t kind = visitor->parser.header.kind;
    if (visitor->session == NULL && kind == NETWORK_PROOF)
        return visitor_take_proof(visitor, &visitor->parser.message.proof);
    if (visitor->session == NULL || (kind != NETWORK_PING && kind != NETWORK_ASK_DATAGRAMS))
        return garbled(visitor);
    visitor->notice_owed = true;
    visitor->datagrams.offer_wanted |= kind == NETWORK_ASK_DATAGRAMS;
    return true;
}

static void seek_room(struct visitor *visitor)
{
    const struct network_header *header = &visitor->parser.header;
    visitor->paused = !memory_admit(visitor, header->position + header->length);
    /* If it has to wait again, it does so behind the others. */
    if (!visitor->paused)
        bridge_set_pending(visitor, false);
}

static bool take_input(struct visitor *visitor, struct network_input *input)
{
    while (!visitor->paused) {
        struct stream_piece piece;
        switch (network_parse(&visitor->parser, input, &piece)) {
        case NETWORK_NEEDS_MORE:
            return true;
        case NETWORK_HAS_MESSAGE:
            if (!take_message(visitor))
                return false;
            break;
        case NETWORK_BEGINS_DATA:
            if (visitor->session == NULL ||
                visitor->parser.header.position > visitor->session->requests.position)
                return garbled(visitor);
            seek_room(visitor);
            break;
        case NETWORK_HAS_DATA:
            if (stream_take(&visitor->session->requests, piece) != STREAM_TAKEN)
                return garbled(visitor);
            if (network_is_between_frames(&visitor->parser)) {
                port_session_publish(visitor->session);
                /* A client waits for this word before it goes back to datagrams. */
                visitor->notice_owed |= visitor->datagrams.offered;
                visitor->sender.piece_bytes = 0;
            }
            break;
        default:
            return garbled(visitor);
        }
    }
    return true;
}

/* It peeks, so that what cannot be taken yet stays in the socket and holds the client back. */
bool visitor_read(struct visitor *visitor)
{
    uint8_t *bytes = visitor->bridge->scratch;
    size_t capacity = sizeof visitor->bridge->scratch;
    /* Its pings may be stuck behind its requests. */
    visitor->pulse_owed = true;
    if (visitor->paused)
        seek_room(visitor);
    for (int i = 0; i < READS_A_TURN && !visitor->paused; i++) {
        ssize_t length = recv(visitor->socket, bytes, capacity, MSG_PEEK);
        if (length <= 0)
            return length < 0 && (errno == EAGAIN || errno == EINTR);
        struct network_input input = {bytes, (size_t)length};
        bool sound = take_input(visitor, &input);
        size_t taken = (size_t)length - input.length;
        if (recv(visitor->socket, bytes, taken, MSG_TRUNC) != (ssize_t)taken || !sound)
            return false;
        if (taken < capacity)
            break;
    }
    return true;
}
