/*
 * What two members say once net/handshake.h has secured their connection. It does no I/O of its
 * own.
 *
 *     caller                   listener
 *     hello            ->
 *                      <-      hello        even if they differ, so that both can say why
 *     welcome         <->      welcome      or the keyring, for a guest
 *
 * A guest is a caller that has no secret, and may be given the listener's. It then calls again.
 * A session begins on receiving a welcome, so a connection that its caller gave up on long ago
 * never replaces a live one. A list of members that came in a hello is believed only then, too.
 */
#ifndef BATON_DAEMON_PEERS_HANDSHAKE_H
#define BATON_DAEMON_PEERS_HANDSHAKE_H

#include "common/config/place.h"
#include "daemon/peers/connection.h"
#include "daemon/peers/hello.h"

enum meeting_result {
    MEETING_GOES_ON,
    MEETING_DONE,
    MEETING_BRINGS_KEYRING, /* in the frame just received */
    MEETING_REFUSED,        /* the error says why */
    MEETING_GARBAGE,
};

struct peer_handshake {
    const struct place *place;
    const struct identity *identity;
    const struct configuration *configuration;
    bool dialed;
    int peer; /* a listener's is NO_MEMBER until a hello has come */

    void *context;
    void (*send)(void *context, enum frame_kind kind, const void *bytes, size_t length);
    /* A listener's last word on a caller whose hello is no mismatch. It sends the welcome. */
    int (*welcome_caller)(void *context, struct error *error);

    enum frame_kind awaited;
    struct hello ours; /* as sent, so that both sides judge the same two lists */
    struct hello theirs;
    enum handshake_verdict verdict; /* once done: HANDSHAKE_LINK or HANDSHAKE_BEHIND */
};

/* The caller has filled in all before `awaited`, and zeroed the rest. */
void peer_handshake_start(struct peer_handshake *handshake);

/* Call it for each frame, for as long as it goes on. */
enum meeting_result peer_handshake_receive(struct peer_handshake *handshake, uint16_t kind,
                                           const void *bytes, size_t length, struct error *error);

#endif
