/* What two verbs fabrics tell each other, over the set-up channel and in tickets. */
#ifndef BATON_FABRIC_VERBS_WIRE_H
#define BATON_FABRIC_VERBS_WIRE_H

#include <stdint.h>

#include "common/invariant.h"
#include "common/remote.h"

/* Also stands for the message window in sizes.h, on which both ends must agree. */
#define VERBS_WIRE_VERSION 1

enum verbs_wire_kind {
    VERBS_WIRE_HELLO = 1, /* set-up: how to reach the sender's control queue pair */
    VERBS_WIRE_READY,     /* set-up, a bare header: that queue pair takes packets now */
    VERBS_WIRE_REQUEST,   /* the ticket from ask() */
    VERBS_WIRE_ANSWER,    /* the ticket from grant() */
};

struct verbs_header {
    uint16_t version;
    uint16_t kind;
    uint32_t flags; /* none yet */
};

/* One end of a connection. */
struct verbs_end {
    uint32_t number;    /* of the queue pair */
    uint32_t first_psn; /* the sequence number of its first packet */
};

/* Registered memory as a peer addresses it. */
struct verbs_target {
    uint64_t address;
    uint32_t key;
    uint32_t reserved;
};

struct verbs_port {
    uint8_t gid[16];
    uint16_t lid;
    uint8_t type; /* enum ibv_gid_type */
    uint8_t mtu;  /* enum ibv_mtu */
    uint32_t reserved;
};

struct verbs_hello {
    struct verbs_header header;
    struct verbs_port port;
    struct verbs_end control;
    struct verbs_target beacon;
};

/*
 * A request fills in only `writer`. The answer repeats it, which ties the two together. Both ends
 * count packets from the owner's number, which is fresh even if a request is granted twice.
 */
struct verbs_ticket {
    struct verbs_header header;
    struct verbs_end writer;
    struct verbs_end owner;
    struct verbs_target granted;
    uint8_t reserved[24];
};

static_assert(sizeof(struct verbs_hello) == 56, "the layout is fixed, and has no padding");
static_assert(sizeof(struct verbs_ticket) == sizeof(struct ticket), "it fills a ticket");

static inline struct verbs_header verbs_header_of(enum verbs_wire_kind kind)
{
    return (struct verbs_header){.version = VERBS_WIRE_VERSION, .kind = (uint16_t)kind};
}

#endif
