/*
 * A TCP connection with a peer, carrying frames: a little-endian header of four bytes of length,
 * two of kind and two of flags, then the payload. Frames of an unknown kind are for later versions.
 */
#ifndef BATON_DAEMON_WIRE_H
#define BATON_DAEMON_WIRE_H

#include <stdbool.h>
#include <uv.h>

#include "fabric/fabric.h"

#define FRAME_MAX_BYTES FABRIC_SETUP_BYTES

enum frame_kind {
    FRAME_HELLO = 1,     /* see hello.h */
    FRAME_WELCOME = 2,   /* the sender accepts the hello that it was sent */
    FRAME_SETUP = 3,     /* for the fabric, once both are welcome */
    FRAME_CHALLENGE = 4, /* see handshake.h, as for the next two */
    FRAME_PROOF = 5,
    FRAME_REFUSAL = 6,
};

struct wire;

/* Each may close the wire. None is called from inside a wire_ function, or after wire_close(). */
struct wire_handlers {
    void (*connected)(void *owner); /* only after wire_dial() */
    void (*frame)(void *owner, uint16_t kind, const void *bytes, size_t length);
    void (*broken)(void *owner, const char *why); /* must close the wire */
};

/* Takes over an accepted socket. Gives NULL, with the socket closed, if memory is short. */
struct wire *wire_adopt(uv_loop_t *loop, int fd, const struct wire_handlers *handlers, void *owner);

/* Connects from the host of `from`. Gives NULL only if memory is short. */
struct wire *wire_dial(uv_loop_t *loop, const struct sockaddr_storage *from,
                       const struct sockaddr_storage *to, const struct wire_handlers *handlers,
                       void *owner);

void wire_hand_over(struct wire *wire, const struct wire_handlers *handlers, void *owner);

/* The wire breaks after that long, unless this is called again. Zero means never. */
void wire_set_deadline(struct wire *wire, uint64_t delay_ms);

/* A failure, such as a peer that has long stopped reading, breaks the wire. */
void wire_send(struct wire *wire, enum frame_kind kind, const void *bytes, size_t length);

void wire_close(struct wire *wire);

#endif
