#include "net/handshake.h"

#include <sodium.h>
#include <string.h>

#include "common/wire/network.h"

#define CLIENT_TRANSCRIPT_BYTES (HANDSHAKE_CHALLENGE_BYTES + offsetof(struct network_proof, proof))

_Static_assert(sizeof(struct transcript) == 160 && CLIENT_TRANSCRIPT_BYTES == 88 &&
                   sizeof(struct network_challenge) == HANDSHAKE_CHALLENGE_BYTES,
               "both sides must cover the same bytes");
_Static_assert(HANDSHAKE_DIGEST_BYTES == crypto_hash_sha256_BYTES, "the digest is SHA-256");

/* No two purposes are the same, so no proof can be reflected, or pass for another. */
#define DATAGRAMS_PURPOSE "baton session: datagrams"
static const struct {
    const char *purposes[2]; /* by the side that proves */
    size_t covered_bytes;
} proofs[] = {
    [PROOF_OF_CLIENT] = {{"baton session: member", "baton session: client"},
                         CLIENT_TRANSCRIPT_BYTES},
    [PROOF_OF_PEER] = {{"peer listener proof", "peer caller proof"}, sizeof(struct transcript)},
    [PROOF_OF_PEER_HELLOS] = {{"peer listener welcome", "peer caller welcome"},
                              sizeof(struct transcript)},
};

void handshake_start(struct handshake *handshake, const struct secret *secret,
                     enum handshake_side side)
{
    *handshake = (struct handshake){.secret = secret, .side = side};
}

void handshake_make_challenge(struct handshake *handshake, void *challenge, size_t length)
{
    secret_draw_nonce((uint8_t *)challenge + length - SECRET_NONCE_BYTES);
    memcpy(handshake->transcript.challenges[handshake->side], challenge, length);
}

void handshake_take_challenge(struct handshake *handshake, const void *challenge, size_t length)
{
    memcpy(handshake->transcript.challenges[!handshake->side], challenge, length);
}

void handshake_note_hello(struct handshake *handshake, enum handshake_side speaker,
                          const void *hello, size_t length)
{
    crypto_hash_sha256(handshake->transcript.hellos[speaker], hello, length);
}

void handshake_prove(const struct handshake *handshake, enum handshake_proof kind,
                     uint8_t proof[SECRET_PROOF_BYTES])
{
    if (handshake->side == SIDE_LISTENER && !handshake->proven)
        memset(proof, 0, SECRET_PROOF_BYTES);
    else
        secret_prove(handshake->secret, proofs[kind].purposes[handshake->side],
                     &handshake->transcript, proofs[kind].covered_bytes, proof);
}

bool handshake_check(struct handshake *handshake, enum handshake_proof kind,
                     const uint8_t proof[SECRET_PROOF_BYTES])
{
    bool passes = !secret_is_set(handshake->secret) ||
                  secret_checks(handshake->secret, proofs[kind].purposes[!handshake->side],
                                &handshake->transcript, proofs[kind].covered_bytes, proof);
    handshake->proven |= passes;
    return passes;
}

bool handshake_waive_secret(struct handshake *handshake, const uint8_t proof[SECRET_PROOF_BYTES])
{
    static const struct secret none;
    uint8_t expected[SECRET_PROOF_BYTES];
    secret_prove(&none, proofs[PROOF_OF_CLIENT].purposes[SIDE_CALLER], &handshake->transcript,
                 CLIENT_TRANSCRIPT_BYTES, expected);
    if (memcmp(proof, expected, sizeof expected) != 0)
        return false;
    handshake->secret = &none;
    handshake->proven = true;
    return true;
}

struct datagram_key handshake_datagram_key(const struct handshake *handshake)
{
    uint8_t digest[SECRET_PROOF_BYTES];
    secret_prove(handshake->secret, DATAGRAMS_PURPOSE, &handshake->transcript,
                 CLIENT_TRANSCRIPT_BYTES, digest);
    struct datagram_key key;
    memcpy(key.bytes, digest, sizeof key.bytes);
    return key;
}
