#include "daemon/peers/handshake.h"

#define SAME_SECRET "set secret_file on every host, to copies of one file"

_Static_assert(HELLO_MAX_BYTES <= FRAME_MAX_BYTES, "a hello fits one frame");
_Static_assert(sizeof(struct challenge) == HANDSHAKE_CHALLENGE_BYTES, "an exchanged format");

/* In words that suit either side, once the first two are swapped for the caller. */
static const char *const refusal_texts[] = {
    [REFUSAL_WANTS_SECRET] = "there is a secret here but none there; " SAME_SECRET,
    [REFUSAL_HAS_NO_SECRET] = "there is a secret there but none here; " SAME_SECRET,
    [REFUSAL_OTHER_SECRET] = "the secret here differs from the one there; " SAME_SECRET
                             ", and restart the member that differs",
    [REFUSAL_OTHER_VERSION] = "it proves the secret in another way; run the same version of Baton "
                              "on every host",
    [REFUSAL_OTHER_MEMBER] = "the call reached another member than it was meant for; check the "
                             "hosts files, and what their names resolve to",
};

static enum handshake_result refuse(const struct peer_handshake *handshake, enum refusal refusal,
                                    struct error *error)
{
    if (!handshake->dialed)
        handshake->send(handshake->context, FRAME_REFUSAL, &(uint8_t){(uint8_t)refusal}, 1);
    error_set(error, "%s", refusal_texts[refusal]);
    return HANDSHAKE_REFUSED;
}

static enum handshake_result receive_refusal(const struct peer_handshake *handshake,
                                             const uint8_t *bytes, size_t length,
                                             struct error *error)
{
    if (length != 1 || bytes[0] < REFUSAL_WANTS_SECRET || bytes[0] > REFUSAL_OTHER_MEMBER)
        return HANDSHAKE_GARBAGE;
    if (bytes[0] == REFUSAL_WANTS_SECRET)
        return refuse(handshake, REFUSAL_HAS_NO_SECRET, error);
    if (bytes[0] == REFUSAL_HAS_NO_SECRET)
        return refuse(handshake, REFUSAL_WANTS_SECRET, error);
    return refuse(handshake, bytes[0], error);
}

static enum handshake_proof proof_in(enum frame_kind kind)
{
    return kind == FRAME_PROOF ? PROOF_OF_PEER : PROOF_OF_PEER_HELLOS;
}

static void send_proof(const struct peer_handshake *handshake, enum frame_kind kind)
{
    uint8_t proof[SECRET_PROOF_BYTES];
    handshake_prove(&handshake->proofs, proof_in(kind), proof);
    handshake->send(handshake->context, kind, proof,
                    secret_is_set(&handshake->place->secret) ? sizeof proof : 0);
}

static bool is_proof(struct peer_handshake *handshake, const void *bytes, size_t length)
{
    return length == SECRET_PROOF_BYTES &&
           handshake_check(&handshake->proofs, proof_in(handshake->awaited), bytes);
}

static void send_hello(struct peer_handshake *handshake)
{
    const struct place *place = handshake->place;
    uint8_t bytes[HELLO_MAX_BYTES];
    hello_make(&handshake->ours, &place->config, place->self, handshake->peer, *handshake->identity,
               handshake->configuration);
    size_t length = hello_encode(&handshake->ours, bytes);
    handshake_note_hello(&handshake->proofs, handshake->proofs.side, bytes, length);
    handshake->send(handshake->context, FRAME_HELLO, bytes, length);
}

static void send_challenge(struct peer_handshake *handshake, uint32_t receiver)
{
    struct challenge ours = {
        .magic = HELLO_MAGIC,
        .version = CHALLENGE_VERSION,
        .sender = (uint32_t)handshake->place->self,
        .receiver = receiver,
    };
    handshake_make_challenge(&handshake->proofs, &ours, sizeof ours);
    handshake->send(handshake->context, FRAME_CHALLENGE, &ours, sizeof ours);
}

void peer_handshake_start(struct peer_handshake *handshake)
{
    bool has_secret = secret_is_set(&handshake->place->secret);
    handshake_start(&handshake->proofs, &handshake->place->secret,
                    handshake->dialed ? SIDE_CALLER : SIDE_LISTENER);
    handshake->awaited = has_secret ? FRAME_CHALLENGE : FRAME_HELLO;
    if (handshake->dialed && has_secret)
        send_challenge(handshake, (uint32_t)handshake->peer);
    else if (handshake->dialed)
        send_hello(handshake);
}

static enum handshake_result receive_challenge(struct peer_handshake *handshake, const void *bytes,
                                               size_t length, struct error *error)
{
    struct challenge theirs = {0};
    memcpy(&theirs, bytes, min_u64(length, sizeof theirs));
    if (length < offsetof(struct challenge, sender) || theirs.magic != HELLO_MAGIC)
        return HANDSHAKE_GARBAGE;
    if (theirs.version != CHALLENGE_VERSION)
        return refuse(handshake, REFUSAL_OTHER_VERSION, error);
    if (length != sizeof theirs)
        return HANDSHAKE_GARBAGE;
    /* Otherwise whoever holds an absent member's port could pass its calls on to another. */
    if (theirs.receiver != (uint32_t)handshake->place->self ||
        (handshake->dialed && theirs.sender != (uint32_t)handshake->peer))
        return refuse(handshake, REFUSAL_OTHER_MEMBER, error);
    handshake_take_challenge(&handshake->proofs, &theirs, sizeof theirs);
    if (handshake->dialed)
        send_proof(handshake, FRAME_PROOF);
    else
        send_challenge(handshake, theirs.sender);
    handshake->awaited = FRAME_PROOF;
    return HANDSHAKE_GOES_ON;
}

static enum handshake_result receive_proof(struct peer_handshake *handshake, const void *bytes,
                                           size_t length, struct error *error)
{
    if (!is_proof(handshake, bytes, length))
        return refuse(handshake, REFUSAL_OTHER_SECRET, error);
    if (handshake->dialed)
        send_hello(handshake);
    else
        send_proof(handshake, FRAME_PROOF);
    handshake->awaited = FRAME_HELLO;
    return HANDSHAKE_GOES_ON;
}

static enum handshake_result receive_hello(struct peer_handshake *handshake, const void *bytes,
                                           size_t length, struct error *error)
{
    if (!hello_decode(&handshake->theirs, bytes, length))
        return HANDSHAKE_GARBAGE;
    handshake_note_hello(&handshake->proofs, !handshake->proofs.side, bytes, length);
    if (!handshake->dialed) {
        handshake->peer = handshake->theirs.sender;
        send_hello(handshake);
    }
    handshake->ours.identity = *handshake->identity; /* it may have been bound since */
    handshake->verdict = hello_compare(&handshake->ours, &handshake->theirs, error);
    if (handshake->verdict == HANDSHAKE_MISMATCH ||
        (handshake->verdict == HANDSHAKE_LINK && !handshake->dialed &&
         handshake->check_caller(handshake->context, error) != 0))
        return HANDSHAKE_REFUSED;
    send_proof(handshake, FRAME_WELCOME);
    handshake->awaited = FRAME_WELCOME;
    return HANDSHAKE_GOES_ON;
}

static enum handshake_result receive_welcome(struct peer_handshake *handshake, const void *bytes,
                                             size_t length, struct error *error)
{
    if (!secret_is_set(&handshake->place->secret) || is_proof(handshake, bytes, length))
        return HANDSHAKE_DONE;
    error_set(error, "the handshake was altered on its way; check what lies between the hosts");
    return HANDSHAKE_REFUSED;
}

static enum handshake_result receive_unexpected(const struct peer_handshake *handshake,
                                                uint16_t kind, const void *bytes, size_t length,
                                                struct error *error)
{
    if (handshake->dialed)
        return kind == FRAME_REFUSAL ? receive_refusal(handshake, bytes, length, error)
                                     : HANDSHAKE_GARBAGE;
    if (kind == FRAME_HELLO && handshake->awaited == FRAME_CHALLENGE)
        return refuse(handshake, REFUSAL_WANTS_SECRET, error);
    if (kind == FRAME_CHALLENGE && !secret_is_set(&handshake->place->secret) &&
        handshake->awaited == FRAME_HELLO)
        return refuse(handshake, REFUSAL_HAS_NO_SECRET, error);
    return HANDSHAKE_GARBAGE;
}

enum handshake_result peer_handshake_receive(struct peer_handshake *handshake, uint16_t kind,
                                             const void *bytes, size_t length, struct error *error)
{
    if (kind != handshake->awaited)
        return receive_unexpected(handshake, kind, bytes, length, error);
    switch (handshake->awaited) {
    case FRAME_CHALLENGE:
        return receive_challenge(handshake, bytes, length, error);
    case FRAME_PROOF:
        return receive_proof(handshake, bytes, length, error);
    case FRAME_HELLO:
        return receive_hello(handshake, bytes, length, error);
    default:
        return receive_welcome(handshake, bytes, length, error);
    }
}
