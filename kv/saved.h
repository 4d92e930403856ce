/*
 * A snapshot's bytes: a stored format. It is a series of parts in the order of their kinds, each a
 * saved_part and then so many bytes, with no padding.
 */
#ifndef BATON_KV_SAVED_H
#define BATON_KV_SAVED_H

#include "kv/leases.h"
#include "kv/outcomes.h"

#define SAVED_MAGIC 0x564b5442U /* "BTKV" */
#define SAVED_FORMAT 2

enum saved_kind {
    SAVED_START = 1,    /* once: a saved_start */
    SAVED_PRODUCER = 2, /* the idlest first: a saved_producer, and then its outcome_runs */
    SAVED_LEASE = 3,    /* in any order: lease_terms */
    /*
     * A saved_version, its key and its value. First come those from before the compacted revision
     * that can be read at it, and then the events from that revision on, in their order.
     */
    SAVED_VERSION = 4,
    SAVED_END = 5, /* once: a saved_end */
};

struct saved_part {
    uint32_t kind;
    uint32_t length;
};

struct saved_start {
    uint32_t magic;
    uint32_t format;
    int64_t compacted;
    int64_t jumped;
    uint64_t era;
    uint64_t clock_ns;
    uint64_t stamps;
    uint64_t forgotten;
    uint64_t is_left_to_client;
};

struct saved_producer {
    uint64_t producer;
    uint64_t position;
    uint64_t owner; /* format 1 lacks this */
};

struct saved_version {
    int64_t revision;
    int64_t created;
    int64_t number; /* zero for a deletion, as are the two around it */
    int64_t lease;
    uint32_t key_length;
    uint32_t op;
};

struct saved_end {
    int64_t revision;
    uint64_t keys; /* this and the next only check what came before */
    uint64_t live_bytes;
};

_Static_assert(sizeof(struct saved_start) == 64 && sizeof(struct outcome_run) == 32 &&
                   sizeof(struct lease_terms) == 40 && sizeof(struct saved_version) == 40,
               "a stored format");

#endif
