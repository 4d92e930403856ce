/* What two ofi fabrics tell each other: over the set-up channel, on connecting, and in tickets. */
#ifndef BATON_FABRIC_OFI_WIRE_H
#define BATON_FABRIC_OFI_WIRE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/base/invariant.h"
#include "common/wire/remote.h"

#define OFI_WIRE_VERSION 1
#define OFI_TOKEN_BYTES 16

enum ofi_wire_kind {
    OFI_WIRE_HELLO = 1, /* set-up: where the sender listens, and what to show there */
    OFI_WIRE_CONTROL,   /* a call: for heartbeats and messages */
    OFI_WIRE_LOG,       /* a call: for the caller's next grant to the callee */
    OFI_WIRE_REQUEST,   /* the ticket from ask() */
    OFI_WIRE_ANSWER,    /* the ticket from grant() */
};

struct ofi_header {
    uint16_t version;
    uint16_t kind;
    uint32_t flags; /* none yet */
};

/* Registered memory as a peer addresses it. */
struct ofi_target {
    uint64_t address;
    uint64_t key;
    uint64_t bytes;
};

struct ofi_hello {
    struct ofi_header header;
    uint8_t token[OFI_TOKEN_BYTES]; /* random, and good for this link only */
    struct ofi_target beacon;
    uint8_t address[16]; /* in network order; IPv4 takes the first four bytes */
    uint16_t port;
    uint8_t ip_version;
    uint8_t reserved[5];
};

/* Goes with a request to connect. */
struct ofi_call {
    struct ofi_header header;
    uint8_t token[OFI_TOKEN_BYTES]; /* from the callee's hello */
    uint64_t connection;            /* the caller's number for it; later calls have higher ones */
    uint32_t caller;
    uint32_t reserved;
};

/* A request fills in only `ask`. The answer repeats it, which ties the two together. */
struct ofi_ticket {
    struct ofi_header header;
    uint64_t ask;
    uint64_t connection; /* as in the call that made it */
    struct ofi_target granted;
    uint8_t reserved[16];
};

static_assert(sizeof(struct ofi_hello) == 72, "the layout is fixed, and has no padding");
static_assert(sizeof(struct ofi_call) == 40, "it fits the 56 bytes that InfiniBand carries");
static_assert(sizeof(struct ofi_ticket) == sizeof(struct ticket), "it fills a ticket");

static inline struct ofi_header ofi_header_of(enum ofi_wire_kind kind)
{
    return (struct ofi_header){.version = OFI_WIRE_VERSION, .kind = (uint16_t)kind};
}

static inline bool ofi_header_is(struct ofi_header header, enum ofi_wire_kind kind)
{
    return header.version == OFI_WIRE_VERSION && header.kind == kind;
}

#endif
