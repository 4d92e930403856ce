/*
 * How libbaton talks to a member over TCP. docs/internals/wire.md has more.
 *
 * Once net/handshake.h has secured the connection, both sides send frames: a header, then `length`
 * bytes. After ENTRY and WELCOME, DATA frames carry the two byte streams of common/wire/session.h.
 * Each piece names its position in its stream, so that datagrams
 * can carry other pieces, or the same ones again.
 */
#ifndef BATON_COMMON_WIRE_NETWORK_H
#define BATON_COMMON_WIRE_NETWORK_H

#include "common/wire/configuration_digest.h"
#include "common/wire/datagram.h"
#include "common/wire/session.h"

#define NETWORK_PASSWORD_BYTES 128
#define NETWORK_MESSAGE_BYTES 256 /* the most in any frame but DATA */

/* A member always has room for this many bytes of a client's requests. More may have to wait. */
#define NETWORK_ASSURED_BYTES (16 * KIB)

enum network_kind {
    NETWORK_ENTRY = 2,   /* from the client */
    NETWORK_WELCOME = 3, /* from the member, as is the next */
    NETWORK_REFUSAL = 4,
    NETWORK_DATA = 5,
    NETWORK_NOTICE = 6,        /* from the member */
    NETWORK_PING = 7,          /* from the client: asks for a notice */
    NETWORK_ASK_DATAGRAMS = 8, /* from the client: asks for an offer, which may never come */
    NETWORK_OFFER = 9,
};

struct network_header {
    uint16_t kind;
    uint16_t reserved;
    uint32_t length;
    uint64_t position; /* DATA only. It may be before what has arrived, but never beyond */
};

#define NETWORK_AS_OPERATOR 1U

struct network_entry {
    uint32_t member; /* whom the client means to reach */
    uint32_t flags;
    char password[NETWORK_PASSWORD_BYTES]; /* of the user that the handshake has named */
};

struct network_welcome {
    char cluster[64];
    struct configuration_digest members;
};

struct network_refusal {
    uint32_t denied; /* nonzero: it is about access, and trying again will not help */
    char text[124];
};

/* The member's side of the session_page. */
struct network_notice {
    uint64_t leader_epoch;
    uint64_t pulse;
    uint64_t commit;
    uint64_t received; /* of the request stream */
    uint64_t farewell; /* zero, or one more than the reply position from which it holds */
    uint32_t configuration_version;
    uint32_t commit_epoch;
    uint32_t forked;
    uint32_t reserved;
    uint64_t commit_position;
};

struct network_offer {
    struct datagram_address address;
    uint32_t session; /* for each datagram's header */
    uint32_t reserved;
};

struct network_parser {
    struct network_header header;
    uint64_t have; /* of the frame, its header included */
    union {
        struct network_entry entry;
        struct network_welcome welcome;
        struct network_refusal refusal;
        struct network_notice notice;
        struct network_offer offer;
        uint8_t bytes[NETWORK_MESSAGE_BYTES];
    } message;
};

struct network_input {
    const uint8_t *bytes;
    size_t length;
};

enum network_event {
    NETWORK_NEEDS_MORE,  /* the input is used up */
    NETWORK_HAS_MESSAGE, /* in the parser, until the next call */
    NETWORK_BEGINS_DATA, /* the parser has its header */
    NETWORK_HAS_DATA,    /* in `piece`, which points into the input */
    NETWORK_IS_GARBLED,  /* and stays so */
};

/* Takes from `input` up to the next event. A parser starts out zeroed. */
enum network_event network_parse(struct network_parser *parser, struct network_input *input,
                                 struct stream_piece *piece);

static inline bool network_is_between_frames(const struct network_parser *parser)
{
    return parser->have == 0;
}

#endif
