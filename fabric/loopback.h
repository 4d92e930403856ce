/* Two scratch ends of one fabric, in one thread, linked to each other and to no member. */
#ifndef BATON_FABRIC_LOOPBACK_H
#define BATON_FABRIC_LOOPBACK_H

#include "fabric/open.h"

#define LOOPBACK_RING_BYTES (16 * KIB) /* several packets at any MTU */
#define LOOPBACK_SETUPS 8

/* Each is also that end's member index. */
enum loopback_side {
    LOOPBACK_OWNER,
    LOOPBACK_WRITER,
    LOOPBACK_SIDES,
};

struct loopback_setup {
    size_t length;
    uint8_t bytes[FABRIC_SETUP_BYTES];
};

struct loopback_end {
    char folder[PATH_MAX];
    struct region region;
    uint8_t *feed; /* LOOPBACK_RING_BYTES */
    struct fabric *fabric;

    struct loopback_setup setups[LOOPBACK_SETUPS]; /* on their way to the other end */
    unsigned setups_sent;
    unsigned setups_delivered;

    /* What its events have said so far. */
    bool linked;
    bool has_message;
    uint64_t written; /* the latest token */
    bool write_failed;
    struct error write_failure;
    struct error link_failure; /* empty while there is none */
};

struct loopback {
    struct loopback_end ends[LOOPBACK_SIDES];
};

/*
 * Takes the address and device settings from `like`, but any free port. The files go below
 * like->folder, which must exist and be the caller's alone. NULL on failure.
 */
struct loopback *loopback_open(fabric_opener *open, const struct fabric_options *like,
                               struct error *error);

/* Serves both ends, and sleeps a moment if neither had work. Fails if the link has. */
int loopback_turn(struct loopback *loopback, struct error *error);

/* Leaves like->folder empty. */
void loopback_close(struct loopback *loopback);

#endif
