/* What two verbs fabrics tell each other, over the set-up channel and in tickets. */
#ifndef BATON_FABRIC_VERBS_WIRE_H
#define BATON_FABRIC_VERBS_WIRE_H

#include <stdint.h>

#include "common/base/invariant.h"
#include "common/wire/remote.h"

/* Also stands for how control.h makes a window of a receive depth, on which both ends agree. */
#define VERBS_WIRE_VERSION 2

#define VERBS_WORDS_BYTES 128

/* link.h tells the order of the set-up messages. */
enum verbs_wire_kind {
    VERBS_WIRE_HELLO = 1, /* set-up: how to reach the sender's control queue pair */
    VERBS_WIRE_READY,     /* set-up, a bare header: that queue pair takes packets now */
    VERBS_WIRE_REQUEST,   /* the ticket from ask() */
    VERBS_WIRE_ANSWER,    /* the ticket from grant() */
    VERBS_WIRE_INVITATION,
    VERBS_WIRE_NO_CALL,
    VERBS_WIRE_PROVED, /* a bare header */
};

enum verbs_method {
    VERBS_BY_TCP = 1,
    VERBS_BY_MANAGER = 2,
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
    uint8_t type;  /* enum ibv_gid_type */
    uint8_t mtu;   /* enum ibv_mtu */
    uint8_t aside; /* as in struct verbs_route */
    uint8_t reserved[3];
};

struct verbs_hello {
    struct verbs_header header;
    struct verbs_port port;
    struct verbs_end control;
    struct verbs_target beacon;
    struct verbs_target proof;
    uint32_t receive_depth;
    uint32_t methods;                   /* a mask of those that the sender can and may use */
    char no_manager[VERBS_WORDS_BYTES]; /* why the connection manager is not among them */
};

struct verbs_address {
    uint8_t host[16]; /* IPv6, or IPv4 mapped into it */
    uint16_t port;
    uint8_t reserved[6];
};

/* Random, and good for one call. */
struct verbs_token {
    uint64_t words[2];
};

struct verbs_invitation {
    struct verbs_header header;
    struct verbs_address listener;
    struct verbs_token request; /* the private data of the call */
    struct verbs_token response;
};

struct verbs_no_call {
    struct verbs_header header;
    char why[VERBS_WORDS_BYTES];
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

static_assert(sizeof(struct verbs_hello) == 208, "the layout is fixed, and has no padding");
static_assert(sizeof(struct verbs_invitation) == 64, "the layout is fixed, and has no padding");
static_assert(sizeof(struct verbs_ticket) == sizeof(struct ticket), "it fills a ticket");

static inline struct verbs_header verbs_header_of(enum verbs_wire_kind kind)
{
    return (struct verbs_header){.version = VERBS_WIRE_VERSION, .kind = (uint16_t)kind};
}

#endif
