/*
 * Decides how replies travel. It does no I/O.
 *
 * A small reply goes once as a datagram. A client has no thread with which to acknowledge it, so
 * silence need not mean loss: whatever stays unacknowledged is handed to TCP, and forgotten.
 */
#ifndef BATON_PORTS_NATIVE_BACKFLOW_H
#define BATON_PORTS_NATIVE_BACKFLOW_H

#include "common/wire/datagram.h"

#define BACKFLOW_PATIENCE_NS (5 * MILLISECOND)

/* Zeroed, it sends everything by TCP. */
struct backflow {
    uint64_t sent;
    uint64_t settled;     /* acknowledged, or given to TCP */
    uint64_t piece_bytes; /* the most in one datagram; zero while TCP is to carry everything */
    uint32_t credits;
    struct flights flights;
    bool held; /* the next datagram waits for room in the send queue */
    uint64_t due_ns;
};

struct parcel backflow_next(const struct backflow *backflow, uint64_t produced, uint64_t now_ns);
void backflow_sent(struct backflow *backflow, struct parcel parcel, uint64_t now_ns);

/* The send queue had no room for the parcel. It may never have, so this wait too is bounded. */
void backflow_hold(struct backflow *backflow, uint64_t now_ns);

/* Takes a genuine datagram's report. */
void backflow_hear(struct backflow *backflow, const struct datagram_header *header,
                   uint64_t now_ns);

#endif
