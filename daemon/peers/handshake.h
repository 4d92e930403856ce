/*
 * What two members say before a session begins. It does no I/O of its own.
 *
 *     caller                   listener
 *     challenge        ->                   these four only with a secret
 *                      <-      challenge
 *     proof            ->                   of both challenges
 *                      <-      proof
 *     hello            ->
 *                      <-      hello        even if they differ, so that both can say why
 *     welcome         <->      welcome      with a secret, a proof of all challenges and hellos
 *
 * net/handshake.h makes and checks the proofs. A caller without the secret gets no hello. A session
 * begins on receiving a welcome, so a connection that its caller gave up on long ago never replaces
 * a live one. A list of members that came in a hello is believed only then, too.
 */
#ifndef BATON_DAEMON_PEERS_HANDSHAKE_H
#define BATON_DAEMON_PEERS_HANDSHAKE_H

#include "common/config/place.h"
#include "daemon/peers/connection.h"
#include "daemon/peers/hello.h"
#include "net/handshake.h"

#define CHALLENGE_VERSION 1

/* Little-endian. Every version begins with the same magic and version. */
struct challenge {
    uint32_t magic; /* as in a hello */
    uint32_t version;
    uint32_t sender;
    uint32_t receiver;
    uint8_t nonce[SECRET_NONCE_BYTES];
};

/* The one byte of a FRAME_REFUSAL, which a listener sends in place of a challenge or proof. */
enum refusal {
    REFUSAL_WANTS_SECRET = 1,
    REFUSAL_HAS_NO_SECRET = 2,
    REFUSAL_OTHER_SECRET = 3,
    REFUSAL_OTHER_VERSION = 4,
    REFUSAL_OTHER_MEMBER = 5,
};

enum handshake_result {
    HANDSHAKE_GOES_ON,
    HANDSHAKE_DONE,
    HANDSHAKE_REFUSED, /* the error says why */
    HANDSHAKE_GARBAGE,
};

struct peer_handshake {
    const struct place *place;
    const struct identity *identity;
    const struct configuration *configuration;
    bool dialed;
    int peer; /* a listener's is NO_MEMBER until a hello has come */

    void *context;
    void (*send)(void *context, enum frame_kind kind, const void *bytes, size_t length);
    /* A listener's last word on a caller whose hello says HANDSHAKE_LINK. */
    int (*check_caller)(void *context, struct error *error);

    enum frame_kind awaited;
    struct handshake proofs;
    struct hello ours; /* as sent, so that both sides judge the same two lists */
    struct hello theirs;
    enum handshake_verdict verdict; /* once done: HANDSHAKE_LINK or HANDSHAKE_BEHIND */
};

/* The caller has filled in all before `awaited`, and zeroed the rest. */
void peer_handshake_start(struct peer_handshake *handshake);

/* Call it for each frame, for as long as it goes on. */
enum handshake_result peer_handshake_receive(struct peer_handshake *handshake, uint16_t kind,
                                             const void *bytes, size_t length, struct error *error);

#endif
