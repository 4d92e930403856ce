#include "client/remote/request_sender.h"

#include "common/wire/network.h"

#define MIN_PATIENCE_NS (4 * MILLISECOND)
#define MAX_PATIENCE_NS (250 * MILLISECOND)
#define PROBE_AGAIN_NS SECOND /* after TCP has had to take over */

static uint64_t patience_ns(const struct request_sender *sender)
{
    uint64_t first_ns = max_u64(3 * sender->round_trip_ns, MIN_PATIENCE_NS);
    return min_u64(first_ns << sender->strikes, MAX_PATIENCE_NS);
}

static void go_back(struct request_sender *sender)
{
    sender->sent = request_sender_settled(sender);
    sender->flights.count = 0;
    sender->timed_ns = 0;
    sender->mending = true;
}

static void time_out(struct request_sender *sender, uint64_t now_ns)
{
    go_back(sender);
    if (++sender->strikes == REQUEST_SENDER_MAX_STRIKES) {
        sender->answered = false;
        sender->due_ns = now_ns + PROBE_AGAIN_NS;
    }
}

static uint64_t size_at(const struct request_sender *sender, uint64_t position, uint64_t produced)
{
    uint32_t length;
    ring_read(sender->requests, position + offsetof(struct request, length), &length,
              sizeof length);
    return min_u64(sizeof(struct request) + align8(length), produced - position);
}

static enum carrier carrier_for(const struct request_sender *sender, uint64_t size)
{
    return sender->answered && size <= sender->piece_bytes ? CARRIER_DATAGRAM : CARRIER_TCP;
}

static bool may_use(const struct request_sender *sender, enum carrier carrier)
{
    if (carrier == CARRIER_TCP)
        return sender->flights.count == 0;
    return sender->acknowledged >= sender->tcp_end && sender->flights.count < sender->credits;
}

struct stream_span request_sender_next(struct request_sender *sender, uint64_t produced,
                                       uint64_t now_ns)
{
    if (sender->flights.count > 0 && now_ns >= sender->due_ns)
        time_out(sender, now_ns);
    uint64_t start = sender->sent;
    if (start >= produced)
        return (struct stream_span){CARRIER_NONE, start, 0};
    if (sender->piece_bytes > 0 && !sender->answered && now_ns >= sender->due_ns)
        return (struct stream_span){CARRIER_DATAGRAM, 0, 0};

    uint64_t length = size_at(sender, start, produced);
    enum carrier carrier = carrier_for(sender, length);
    if (!may_use(sender, carrier))
        return (struct stream_span){CARRIER_NONE, start, 0};
    uint64_t limit = carrier == CARRIER_TCP ? NETWORK_ASSURED_BYTES : sender->piece_bytes;
    while (start + length < produced) {
        uint64_t size = size_at(sender, start + length, produced);
        if (length + size > limit || carrier_for(sender, size) != carrier)
            break;
        length += size;
    }
    return (struct stream_span){carrier, start, length};
}

void request_sender_sent(struct request_sender *sender, struct stream_span span, uint64_t now_ns)
{
    uint64_t end = span.position + span.length;
    if (span.length == 0) {
        sender->due_ns = now_ns + patience_ns(sender);
        sender->strikes += sender->strikes < REQUEST_SENDER_MAX_STRIKES;
        return;
    }
    if (span.carrier == CARRIER_TCP) {
        sender->tcp_end = end;
    } else {
        if (sender->flights.count == 0)
            sender->due_ns = now_ns + patience_ns(sender);
        flights_add(&sender->flights, end);
        /* The answer to a repeat could be for either copy, so only first attempts are timed. */
        if (sender->timed_ns == 0 && span.position >= sender->furthest) {
            sender->timed_ns = now_ns;
            sender->timed_end = end;
        }
    }
    sender->sent = end;
    sender->furthest = max_u64(sender->furthest, end);
}

void request_sender_acknowledge(struct request_sender *sender, uint64_t received, uint64_t now_ns)
{
    if (received <= sender->acknowledged || received > sender->furthest)
        return;
    sender->acknowledged = received;
    sender->sent = max_u64(sender->sent, received);
    sender->mending = false;
    flights_land(&sender->flights, received);
    if (sender->timed_ns != 0 && received >= sender->timed_end) {
        uint64_t sample_ns = min_u64(now_ns - sender->timed_ns, MAX_PATIENCE_NS);
        sender->round_trip_ns = (3 * sender->round_trip_ns + sample_ns) / 4;
        sender->timed_ns = 0;
    }
    if (sender->answered) {
        sender->strikes = 0;
        sender->due_ns = now_ns + patience_ns(sender);
    }
}

void request_sender_hear(struct request_sender *sender, const struct datagram_header *header,
                         uint64_t now_ns)
{
    sender->credits = (uint32_t)min_u64(max_u64(header->credits, 1), DATAGRAM_MAX_CREDITS);
    request_sender_acknowledge(sender, header->received, now_ns);
    if ((header->flags & DATAGRAM_PROBE) != 0 && !sender->answered) {
        sender->answered = true;
        sender->strikes = 0;
    }
    if ((header->flags & DATAGRAM_GAP) != 0 && header->received == sender->acknowledged &&
        !sender->mending)
        go_back(sender);
}
