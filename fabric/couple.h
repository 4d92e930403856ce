/* Two scratch ends of one fabric, in one thread, linked to each other and to no member. */
#ifndef BATON_FABRIC_COUPLE_H
#define BATON_FABRIC_COUPLE_H

#include "fabric/open.h"

#define COUPLE_RING_BYTES (16 * KIB) /* several packets at any MTU */
#define COUPLE_SETUPS 8

/* Each is also that end's member index. */
enum couple_side {
    COUPLE_OWNER,
    COUPLE_WRITER,
    COUPLE_SIDES,
};

struct couple_setup {
    size_t length;
    uint8_t bytes[FABRIC_SETUP_BYTES];
};

struct couple_end {
    char folder[PATH_MAX];
    struct region region;
    uint8_t *feed; /* COUPLE_RING_BYTES */
    struct fabric *fabric;

    struct couple_setup setups[COUPLE_SETUPS]; /* on their way to the other end */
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

struct couple {
    struct couple_end ends[COUPLE_SIDES];
};

/*
 * Takes the address and device settings from `like`, but any free port. The files go below
 * like->folder, which must exist and be the caller's alone. NULL on failure.
 */
struct couple *couple_open(fabric_opener *open, const struct fabric_options *like,
                           struct error *error);

/* Serves both ends, and sleeps a moment if neither had work. Fails if the link has. */
int couple_turn(struct couple *couple, struct error *error);

/* Leaves like->folder empty. */
void couple_close(struct couple *couple);

#endif
