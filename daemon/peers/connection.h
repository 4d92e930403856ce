/*
 * A TCP connection with a peer. Once it is secure, it carries frames: a little-endian header of
 * four bytes of length, two of kind and two of flags, then the payload. Frames of an unknown kind
 * are for later versions.
 */
#ifndef BATON_DAEMON_PEERS_CONNECTION_H
#define BATON_DAEMON_PEERS_CONNECTION_H

#include <stdbool.h>
#include <uv.h>

#include "fabric/fabric.h"
#include "net/socket.h"

#define FRAME_MAX_BYTES FABRIC_SETUP_BYTES

enum frame_kind {
    FRAME_HELLO = 1,   /* see hello.h */
    FRAME_WELCOME = 2, /* the sender accepts the hello that it was sent */
    FRAME_SETUP = 3,   /* for the fabric, once both are welcome */
    FRAME_KEYRING = 4, /* for a guest, as in its file */
    FRAME_REPORT = 5,  /* see agreement.h, as for the next */
    FRAME_KEY = 6,
};

struct peer_connection;

/* Each may close the connection. None is called from a function here, or after closing. */
struct peer_handlers {
    void (*connected)(void *owner); /* only after peer_connection_dial() */
    void (*readable)(void *owner);  /* until peer_connection_begin_frames() */
    void (*frame)(void *owner, uint16_t kind, const void *bytes, size_t length);
    void (*broken)(void *owner, const char *why); /* must close the connection */
};

/* Takes over an accepted socket. Gives NULL, with the socket closed, if memory is short. */
struct peer_connection *peer_connection_adopt(uv_loop_t *loop, int fd,
                                              const struct peer_handlers *handlers, void *owner);

/* Connects from the host of `from`. NULL, with errno, if it fails at once. */
struct peer_connection *peer_connection_dial(uv_loop_t *loop, const struct sockaddr_storage *from,
                                             const struct sockaddr_storage *to,
                                             const struct peer_handlers *handlers, void *owner);

/* That errno value, in the words that broken() is given. */
const char *peer_connection_failure(int cause);

void peer_connection_hand_over(struct peer_connection *connection,
                               const struct peer_handlers *handlers, void *owner);

/* For its owner to secure, who then calls the next. */
struct net_socket *peer_connection_socket(struct peer_connection *connection);
void peer_connection_begin_frames(struct peer_connection *connection);

/* The connection breaks after that long, unless this is called again. Zero means never. */
void peer_connection_set_deadline(struct peer_connection *connection, uint64_t delay_ms);

/* A failure, such as a peer that has long stopped reading, breaks the connection. */
void peer_connection_send(struct peer_connection *connection, enum frame_kind kind,
                          const void *bytes, size_t length);

void peer_connection_close(struct peer_connection *connection);

#endif
