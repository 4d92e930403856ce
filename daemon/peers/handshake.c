#include "daemon/peers/handshake.h"

_Static_assert(HELLO_MAX_BYTES <= FRAME_MAX_BYTES, "a hello fits one frame");

static void send_hello(struct peer_handshake *handshake)
{
    const struct place *place = handshake->place;
    uint8_t bytes[HELLO_MAX_BYTES];
    hello_make(&handshake->ours, &place->config, place->self, handshake->peer, *handshake->identity,
               handshake->configuration);
    handshake->send(handshake->context, FRAME_HELLO, bytes, hello_encode(&handshake->ours, bytes));
}

void peer_handshake_start(struct peer_handshake *handshake)
{
    handshake->awaited = FRAME_HELLO;
    if (handshake->dialed)
        send_hello(handshake);
}

static enum meeting_result receive_hello(struct peer_handshake *handshake, const void *bytes,
                                         size_t length, struct error *error)
{
    if (!hello_decode(&handshake->theirs, bytes, length))
        return MEETING_GARBAGE;
    if (!handshake->dialed) {
        handshake->peer = handshake->theirs.sender;
        send_hello(handshake);
    }
    handshake->ours.identity = *handshake->identity; /* it may have been bound since */
    handshake->verdict = hello_compare(&handshake->ours, &handshake->theirs, error);
    if (handshake->verdict == HANDSHAKE_MISMATCH ||
        (!handshake->dialed && handshake->welcome_caller(handshake->context, error) != 0))
        return MEETING_REFUSED;
    if (handshake->dialed)
        handshake->send(handshake->context, FRAME_WELCOME, NULL, 0);
    handshake->awaited = FRAME_WELCOME;
    return MEETING_GOES_ON;
}

enum meeting_result peer_handshake_receive(struct peer_handshake *handshake, uint16_t kind,
                                           const void *bytes, size_t length, struct error *error)
{
    if (kind == FRAME_KEYRING && handshake->dialed && handshake->awaited == FRAME_WELCOME)
        return MEETING_BRINGS_KEYRING;
    if (kind != handshake->awaited)
        return MEETING_GARBAGE;
    return kind == FRAME_HELLO ? receive_hello(handshake, bytes, length, error) : MEETING_DONE;
}
