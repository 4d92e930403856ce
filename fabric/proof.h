/*
 * The revoke proof: shows on this host's own device that a granted write lands, and that after a
 * revoke the same writer's next one fails and changes nothing. All of Baton's safety rests on that.
 */
#ifndef BATON_FABRIC_PROOF_H
#define BATON_FABRIC_PROOF_H

#include "fabric/open.h"

/* It runs between two scratch ends of one fabric, in one thread, linked to no member. */
#define LOOPBACK_RING_BYTES (16 * KIB) /* several packets at any MTU */

/* Each is also that end's member index. */
enum loopback_side {
    LOOPBACK_OWNER,
    LOOPBACK_WRITER,
    LOOPBACK_SIDES,
};

enum proof_verdict {
    PROOF_HELD,
    PROOF_BROKEN,     /* the device was seen to break the contract; never tried again */
    PROOF_UNFINISHED, /* a link broke or time ran out, which shows nothing either way */
    PROOF_UNOPENED,   /* the fabric cannot be opened at all */
};

struct proof {
    enum proof_verdict verdict;
    struct error why;                                 /* if it held, how the revoked write failed */
    char device[sizeof((struct fabric *)0)->details]; /* empty if unopened */
    uint64_t took_ns;
};

/*
 * Uses the address and device settings in `like`, but none of a member's ports or memory.
 * like->folder must exist and be the caller's alone, and is left empty. An attempt that does not
 * finish is made afresh, a few times and for at most `patience_ns` in all.
 */
void proof_run(struct proof *proof, fabric_opener *open, const struct fabric_options *like,
               uint64_t patience_ns);

/*
 * The proof on a member's device, told in `text` for a person: at every start, and by the doctor.
 * Gives NULL if it held, and else the remedy. `folder` is the caller's alone, and is removed.
 * `feed_bytes` are a member's, for the advice on locked memory.
 */
const char *device_prove(const struct config *config, const struct sockaddr_storage *address,
                         const char *folder, size_t feed_bytes, struct error *text);

#endif
