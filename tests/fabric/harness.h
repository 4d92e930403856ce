/* What a fabric must supply to be held to the conformance cases that need no real process. */
#ifndef BATON_TESTS_FABRIC_HARNESS_H
#define BATON_TESTS_FABRIC_HARNESS_H

#include <check.h>

#include "fabric/fabric.h"

#define MEMBERS 3
#define RING_BYTES (2 * MIB)
#define GRANTED_BYTES (GRANTED_RING_OFFSET + RING_BYTES)
#define FEED_BYTES (2 * MIB)

struct member {
    struct fabric *fabric; /* NULL unless it is running */
    uint8_t *granted;      /* GRANTED_BYTES; NULL if it is another process */
    uint8_t *feed;         /* FEED_BYTES */
    bool away;             /* frozen or busy: it takes no calls */
};

struct harness {
    /*
     * Fills in a member whose ring is zeroed, or is as its last run in this case left it. The
     * fabric's set-up messages go to cluster_send_setup().
     */
    void (*open)(struct member *member, int index);
    void (*close)(struct member *member, int index);

    /* Called when no member has an event: lets a little time pass, real or simulated. */
    void (*idle)(void);
    uint64_t (*now_ns)(void);

    /* Time enough for anything already on its way to have arrived. */
    uint64_t settle_ns;

    /*
     * The fabric runs in its member's own calls, over sockets: a read or write finishes only as
     * its target calls next(), which makes system calls, and no crash mark outlasts that thread.
     */
    bool target_takes_part;
};

/* These need only a harness. Give each the fixtures cluster_begin() and cluster_end(). */
TCase *link_cases(void);
TCase *write_cases(void);

#endif
