/*
 * Decides how each request travels, and when it is sent again. It does no I/O.
 *
 * The member takes the stream strictly in order, so the two carriers take turns: neither starts
 * until all that the other carried is acknowledged. Requests wait in their queue meanwhile, as they
 * do for credits. After a loss, all from the first missing datagram on is sent again.
 */
#ifndef BATON_CLIENT_REMOTE_REQUEST_SENDER_H
#define BATON_CLIENT_REMOTE_REQUEST_SENDER_H

#include "common/wire/datagram.h"

#define REQUEST_SENDER_MAX_STRIKES 8 /* timeouts in a row, after which TCP takes over */

/* Zeroed but for `requests`, it sends everything by TCP. */
struct request_sender {
    const struct ring *requests;
    uint64_t sent;     /* goes back after a loss */
    uint64_t furthest; /* does not */
    uint64_t acknowledged;
    uint64_t tcp_end;

    uint64_t piece_bytes; /* the most in one datagram; zero until there is a queue pair */
    bool answered;        /* datagrams get through. Until then, a span of no length is a probe */
    uint32_t credits;
    uint32_t strikes;
    bool mending; /* it has gone back for the gap at `acknowledged` */
    struct flights flights;
    uint64_t due_ns;   /* of the next timeout or probe */
    uint64_t timed_ns; /* when the datagram that is being timed left, or zero */
    uint64_t timed_end;
    uint64_t round_trip_ns;
};

/* What to send next of the requests up to `produced`. */
struct stream_span request_sender_next(struct request_sender *sender, uint64_t produced,
                                       uint64_t now_ns);
void request_sender_sent(struct request_sender *sender, struct stream_span span, uint64_t now_ns);

/* Takes a notice's count of what the member has. */
void request_sender_acknowledge(struct request_sender *sender, uint64_t received, uint64_t now_ns);

/* Takes a genuine datagram's. */
void request_sender_hear(struct request_sender *sender, const struct datagram_header *header,
                         uint64_t now_ns);

/* Nothing before this will be sent again. */
static inline uint64_t request_sender_settled(const struct request_sender *sender)
{
    return max_u64(sender->acknowledged, sender->tcp_end);
}

#endif
