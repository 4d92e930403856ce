#include "ports/native/reply_sender.h"

/* Notices wait behind no more than this. It also covers all that datagrams can have in flight. */
#define FRAME_BYTES ((uint64_t)DATAGRAM_MAX_CREDITS * DATAGRAM_MAX_BYTES)

static bool is_waiting(const struct reply_sender *sender)
{
    return sender->flights.count > 0 || sender->held;
}

struct stream_span reply_sender_next(const struct reply_sender *sender, uint64_t produced,
                                     uint64_t now_ns)
{
    uint64_t fresh = produced - sender->sent;
    bool overdue = is_waiting(sender) && now_ns >= sender->due_ns;
    if (!overdue && fresh == 0)
        return (struct stream_span){CARRIER_NONE, produced, 0};
    if (!overdue && fresh <= sender->piece_bytes && sender->flights.count < sender->credits)
        return (struct stream_span){CARRIER_DATAGRAM, sender->sent, fresh};
    return (struct stream_span){CARRIER_TCP, sender->settled,
                                min_u64(produced - sender->settled, FRAME_BYTES)};
}

void reply_sender_sent(struct reply_sender *sender, struct stream_span span, uint64_t now_ns)
{
    sender->sent = span.position + span.length;
    sender->held = false;
    if (span.carrier == CARRIER_TCP) {
        sender->settled = sender->sent;
        sender->flights.count = 0;
        return;
    }
    if (sender->flights.count == 0)
        sender->due_ns = now_ns + REPLY_SENDER_PATIENCE_NS;
    flights_add(&sender->flights, sender->sent);
}

void reply_sender_hold(struct reply_sender *sender, uint64_t now_ns)
{
    if (!is_waiting(sender))
        sender->due_ns = now_ns + REPLY_SENDER_PATIENCE_NS;
    sender->held = true;
}

void reply_sender_hear(struct reply_sender *sender, const struct datagram_header *header,
                       uint64_t now_ns)
{
    sender->credits = (uint32_t)min_u64(header->credits, DATAGRAM_MAX_CREDITS);
    if (header->received > sender->settled && header->received <= sender->sent) {
        sender->settled = header->received;
        flights_land(&sender->flights, header->received);
        sender->due_ns = now_ns + REPLY_SENDER_PATIENCE_NS;
    }
    if ((header->flags & DATAGRAM_GAP) != 0)
        sender->due_ns = now_ns;
}
