/*
 * How the two ends of a connection prove the cluster's secret to each other. It does no I/O.
 *
 * Each side sends a challenge, which ends in a fresh nonce. The caller proves the secret over both
 * challenges, and only then does the listener: so a caller without the secret gets no proof to test
 * guesses against. Peers and clients differ in how they frame these, and in what else a challenge
 * says: see daemon/peers/handshake.h and common/wire/network.h.
 */
#ifndef BATON_NET_HANDSHAKE_H
#define BATON_NET_HANDSHAKE_H

#include "common/base/secret.h"
#include "common/wire/datagram.h"

#define HANDSHAKE_CHALLENGE_BYTES 48 /* at most */
#define HANDSHAKE_DIGEST_BYTES 32

enum handshake_side {
    SIDE_LISTENER,
    SIDE_CALLER,
};

enum handshake_proof {
    PROOF_OF_CLIENT,      /* between libbaton and a member */
    PROOF_OF_PEER,        /* between members, */
    PROOF_OF_PEER_HELLOS, /* and again once they have exchanged hellos */
};

struct handshake {
    const struct secret *secret;
    enum handshake_side side;
    bool proven; /* the other side has passed a check */

    /* What proofs cover. In each pair the listener's comes first. */
    struct transcript {
        uint8_t challenges[2][HANDSHAKE_CHALLENGE_BYTES];
        uint8_t hellos[2][HANDSHAKE_DIGEST_BYTES];
    } transcript;
};

/* `secret` need not be set, and must outlast the handshake. */
void handshake_start(struct handshake *handshake, const struct secret *secret,
                     enum handshake_side side);

/* Draws the nonce at the end of our challenge, which is then ready to be sent. */
void handshake_make_challenge(struct handshake *handshake, void *challenge, size_t length);
void handshake_take_challenge(struct handshake *handshake, const void *challenge, size_t length);

/* Has later proofs cover what that side has said. */
void handshake_note_hello(struct handshake *handshake, enum handshake_side speaker,
                          const void *hello, size_t length);

/* A listener gives only zeros until the caller has passed a check. */
void handshake_prove(const struct handshake *handshake, enum handshake_proof kind,
                     uint8_t proof[SECRET_PROOF_BYTES]);

/* Without a secret here, any proof passes. */
bool handshake_check(struct handshake *handshake, enum handshake_proof kind,
                     const uint8_t proof[SECRET_PROOF_BYTES]);

/* For a client that is let in anyway: if it shows that it has no secret, both go on with none. */
bool handshake_waive_secret(struct handshake *handshake, const uint8_t proof[SECRET_PROOF_BYTES]);

/* A client's key for datagrams. Without a secret, whoever can read the connection knows it. */
struct datagram_key handshake_datagram_key(const struct handshake *handshake);

#endif
