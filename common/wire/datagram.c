#include "common/wire/datagram.h"

#include <sodium.h>

#define TAG_BYTES crypto_aead_chacha20poly1305_ietf_ABYTES
#define HEADER_BYTES sizeof(struct datagram_header)

_Static_assert(HEADER_BYTES == 48 && TAG_BYTES == offsetof(struct datagram_header, number) &&
                   sizeof(struct secret) == crypto_aead_chacha20poly1305_ietf_KEYBYTES,
               "these layouts are exchanged");

struct nonce {
    uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

static struct nonce nonce_of(uint64_t number, bool from_member)
{
    struct nonce nonce = {.bytes[sizeof number] = from_member};
    memcpy(nonce.bytes, &number, sizeof number);
    return nonce;
}

size_t datagram_seal(uint8_t *packet, struct datagram_header header, struct slice piece,
                     struct datagram_key *key)
{
    uint8_t *body = packet + HEADER_BYTES;
    header.version = DATAGRAM_VERSION;
    header.number = ++key->sent;
    memcpy(packet, &header, HEADER_BYTES);
    slice_copy(body, piece);
    struct nonce nonce = nonce_of(header.number, (header.flags & DATAGRAM_FROM_MEMBER) != 0);
    crypto_aead_chacha20poly1305_ietf_encrypt_detached(
        body, packet, NULL, body, slice_length(piece), packet + TAG_BYTES, HEADER_BYTES - TAG_BYTES,
        NULL, nonce.bytes, key->secret.key);
    return HEADER_BYTES + slice_length(piece);
}

bool datagram_parse(const uint8_t *packet, size_t length, struct datagram_header *header)
{
    if (length < HEADER_BYTES || length > DATAGRAM_MAX_BYTES)
        return false;
    memcpy(header, packet, HEADER_BYTES);
    return header->version == DATAGRAM_VERSION &&
           header->position <= UINT64_MAX - (length - HEADER_BYTES);
}

bool datagram_open(const uint8_t *packet, size_t length, struct datagram_key *key, bool from_member,
                   uint8_t plain[DATAGRAM_MAX_BYTES], struct stream_piece *piece)
{
    struct datagram_header header;
    memcpy(&header, packet, HEADER_BYTES);
    struct nonce nonce = nonce_of(header.number, from_member);
    if (header.number <= key->heard ||
        crypto_aead_chacha20poly1305_ietf_decrypt_detached(
            plain, NULL, packet + HEADER_BYTES, length - HEADER_BYTES, packet, packet + TAG_BYTES,
            HEADER_BYTES - TAG_BYTES, nonce.bytes, key->secret.key) != 0)
        return false;
    key->heard = header.number;
    *piece = (struct stream_piece){header.position, plain, length - HEADER_BYTES};
    return true;
}
