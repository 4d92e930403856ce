#include "common/wire/datagram.h"

#include <sodium.h>

#define TAG_BYTES crypto_shorthash_BYTES

_Static_assert(sizeof(struct datagram_header) == 32 && TAG_BYTES == sizeof(uint64_t) &&
                   sizeof(struct datagram_key) == crypto_shorthash_KEYBYTES,
               "these layouts are exchanged");

size_t datagram_seal(uint8_t *packet, struct datagram_header header, struct slice piece,
                     const struct datagram_key *key)
{
    size_t length = sizeof header + slice_length(piece);
    header.version = DATAGRAM_VERSION;
    memcpy(packet, &header, sizeof header);
    slice_copy(packet + sizeof header, piece);
    crypto_shorthash(packet, packet + TAG_BYTES, length - TAG_BYTES, key->bytes);
    return length;
}

bool datagram_parse(const uint8_t *packet, size_t length, struct datagram_header *header,
                    struct stream_piece *piece)
{
    if (length < sizeof *header || length > DATAGRAM_MAX_BYTES)
        return false;
    memcpy(header, packet, sizeof *header);
    *piece =
        (struct stream_piece){header->position, packet + sizeof *header, length - sizeof *header};
    return header->version == DATAGRAM_VERSION && header->position <= UINT64_MAX - piece->length;
}

bool datagram_is_genuine(const uint8_t *packet, size_t length, const struct datagram_key *key,
                         bool from_member)
{
    uint8_t tag[TAG_BYTES];
    uint8_t flags = packet[offsetof(struct datagram_header, flags)];
    crypto_shorthash(tag, packet + TAG_BYTES, length - TAG_BYTES, key->bytes);
    return sodium_memcmp(tag, packet, sizeof tag) == 0 &&
           ((flags & DATAGRAM_FROM_MEMBER) != 0) == from_member;
}
