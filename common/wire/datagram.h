/*
 * The datagrams that carry small pieces of a session's two streams over an RDMA network, beside the
 * TCP connection of common/wire/network.h: a header, then the piece, encrypted. One without a piece
 * only reports.
 */
#ifndef BATON_COMMON_WIRE_DATAGRAM_H
#define BATON_COMMON_WIRE_DATAGRAM_H

#include "common/base/secret.h"
#include "common/base/stream.h"

#define DATAGRAM_VERSION 2
#define DATAGRAM_KEY_PURPOSE "EXPORTER-baton-datagrams"
#define DATAGRAM_MIN_BYTES 256 /* InfiniBand's smallest and largest packets */
#define DATAGRAM_MAX_BYTES 4096
#define DATAGRAM_MAX_CREDITS 32

enum datagram_flag {
    DATAGRAM_FROM_MEMBER = 1 << 0,
    DATAGRAM_GAP = 1 << 1, /* a piece beyond `received` came, and was dropped */
    /* From a client: its piece is only padding, to the full size. From a member: one came. */
    DATAGRAM_PROBE = 1 << 2,
};

struct datagram_header {
    uint8_t tag[16]; /* ChaCha20-Poly1305's, of all that follows it */
    uint64_t number; /* counts its sender's datagrams. With the direction, it is the nonce */
    uint8_t version;
    uint8_t flags;
    uint16_t credits; /* how many unacknowledged datagrams the other side may have */
    uint32_t session;
    uint64_t position; /* of the piece, in the sender's stream */
    uint64_t received; /* of the other stream */
};

/* One end's. The secret comes from the session's TLS, and the rest starts at zero. */
struct datagram_key {
    struct secret secret;
    uint64_t sent;
    uint64_t heard;
};

/* Where a queue pair is. */
struct datagram_address {
    uint8_t gid[16];
    uint32_t pair;
    uint32_t pair_key;
    uint32_t packet_bytes;
    uint16_t lid;
    uint16_t by_gid; /* else packets are addressed by LID alone */
};

/* Writes a datagram to `packet`, filling in its tag, number and version, and gives its length. */
size_t datagram_seal(uint8_t *packet, struct datagram_header header, struct slice piece,
                     struct datagram_key *key);

/* False if it is no datagram of this version. Until the next says so, believe none of it. */
bool datagram_parse(const uint8_t *packet, size_t length, struct datagram_header *header);

/*
 * For a packet that has been parsed. Decrypts its piece into `plain`. False unless it is genuine,
 * and newer than all before it: so a replay does nothing, and one that comes late counts as lost.
 */
bool datagram_open(const uint8_t *packet, size_t length, struct datagram_key *key, bool from_member,
                   uint8_t plain[DATAGRAM_MAX_BYTES], struct stream_piece *piece);

/* The datagrams that a sender has not yet had acknowledged, by where their pieces end. */
struct flights {
    uint64_t ends[DATAGRAM_MAX_CREDITS];
    uint32_t first;
    uint32_t count;
};

static inline void flights_add(struct flights *flights, uint64_t end)
{
    flights->ends[(flights->first + flights->count++) % DATAGRAM_MAX_CREDITS] = end;
}

static inline void flights_land(struct flights *flights, uint64_t received)
{
    for (; flights->count > 0 && flights->ends[flights->first] <= received; flights->count--)
        flights->first = (flights->first + 1) % DATAGRAM_MAX_CREDITS;
}

#endif
