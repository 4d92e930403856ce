/*
 * Decides how replies travel. It does no I/O.
 *
 * A small reply goes once as a datagram. A client has no thread with which to acknowledge it, so
 * silence need not mean loss: whatever stays unacknowledged is handed to TCP, and forgotten.
 */
#ifndef BATON_PORTS_NATIVE_REPLY_SENDER_H
#define BATON_PORTS_NATIVE_REPLY_SENDER_H

#include "common/wire/datagram.h"

#define REPLY_SENDER_PATIENCE_NS (5 * MILLISECOND)

/* Zeroed, it sends everything by TCP. */
struct reply_sender {
    uint64_t sent;
    uint64_t settled;     /* acknowledged, or given to TCP */
    uint64_t piece_bytes; /* the most in one datagram; zero while TCP is to carry everything */
    uint32_t credits;
    struct flights flights;
    bool held; /* the next datagram waits for room in the send queue */
    uint64_t due_ns;
};

struct stream_span reply_sender_next(const struct reply_sender *sender, uint64_t produced,
                                     uint64_t now_ns);
void reply_sender_sent(struct reply_sender *sender, struct stream_span span, uint64_t now_ns);

/* The send queue had no room for the span. It may never have, so this wait too is bounded. */
void reply_sender_hold(struct reply_sender *sender, uint64_t now_ns);

/* Takes a genuine datagram's report. */
void reply_sender_hear(struct reply_sender *sender, const struct datagram_header *header,
                       uint64_t now_ns);

#endif
