#include "client/remote/outflow.h"

#include "common/wire/network.h"

#define MIN_PATIENCE_NS (4 * MILLISECOND)
#define MAX_PATIENCE_NS (250 * MILLISECOND)
#define PROBE_AGAIN_NS SECOND /* after TCP has had to take over */

static uint64_t patience_ns(const struct outflow *outflow)
{
    uint64_t first_ns = max_u64(3 * outflow->round_trip_ns, MIN_PATIENCE_NS);
    return min_u64(first_ns << outflow->strikes, MAX_PATIENCE_NS);
}

static void go_back(struct outflow *outflow)
{
    outflow->sent = outflow_settled(outflow);
    outflow->flights.count = 0;
    outflow->timed_ns = 0;
    outflow->mending = true;
}

static void time_out(struct outflow *outflow, uint64_t now_ns)
{
    go_back(outflow);
    if (++outflow->strikes == OUTFLOW_MAX_STRIKES) {
        outflow->answered = false;
        outflow->due_ns = now_ns + PROBE_AGAIN_NS;
    }
}

static uint64_t size_at(const struct outflow *outflow, uint64_t position, uint64_t produced)
{
    uint32_t length;
    ring_read(outflow->requests, position + offsetof(struct request, length), &length,
              sizeof length);
    return min_u64(sizeof(struct request) + align8(length), produced - position);
}

static enum carrier carrier_for(const struct outflow *outflow, uint64_t size)
{
    return outflow->answered && size <= outflow->piece_bytes ? CARRIER_DATAGRAM : CARRIER_TCP;
}

static bool may_use(const struct outflow *outflow, enum carrier carrier)
{
    if (carrier == CARRIER_TCP)
        return outflow->flights.count == 0;
    return outflow->acknowledged >= outflow->tcp_end && outflow->flights.count < outflow->credits;
}

struct parcel outflow_next(struct outflow *outflow, uint64_t produced, uint64_t now_ns)
{
    if (outflow->flights.count > 0 && now_ns >= outflow->due_ns)
        time_out(outflow, now_ns);
    uint64_t start = outflow->sent;
    if (start >= produced)
        return (struct parcel){CARRIER_NONE, start, 0};
    if (outflow->piece_bytes > 0 && !outflow->answered && now_ns >= outflow->due_ns)
        return (struct parcel){CARRIER_DATAGRAM, 0, 0};

    uint64_t length = size_at(outflow, start, produced);
    enum carrier carrier = carrier_for(outflow, length);
    if (!may_use(outflow, carrier))
        return (struct parcel){CARRIER_NONE, start, 0};
    uint64_t limit = carrier == CARRIER_TCP ? NETWORK_ASSURED_BYTES : outflow->piece_bytes;
    while (start + length < produced) {
        uint64_t size = size_at(outflow, start + length, produced);
        if (length + size > limit || carrier_for(outflow, size) != carrier)
            break;
        length += size;
    }
    return (struct parcel){carrier, start, length};
}

void outflow_sent(struct outflow *outflow, struct parcel parcel, uint64_t now_ns)
{
    uint64_t end = parcel.position + parcel.length;
    if (parcel.length == 0) {
        outflow->due_ns = now_ns + patience_ns(outflow);
        outflow->strikes += outflow->strikes < OUTFLOW_MAX_STRIKES;
        return;
    }
    if (parcel.carrier == CARRIER_TCP) {
        outflow->tcp_end = end;
    } else {
        if (outflow->flights.count == 0)
            outflow->due_ns = now_ns + patience_ns(outflow);
        flights_add(&outflow->flights, end);
        /* The answer to a repeat could be for either copy, so only first attempts are timed. */
        if (outflow->timed_ns == 0 && parcel.position >= outflow->furthest) {
            outflow->timed_ns = now_ns;
            outflow->timed_end = end;
        }
    }
    outflow->sent = end;
    outflow->furthest = max_u64(outflow->furthest, end);
}

void outflow_acknowledge(struct outflow *outflow, uint64_t received, uint64_t now_ns)
{
    if (received <= outflow->acknowledged || received > outflow->furthest)
        return;
    outflow->acknowledged = received;
    outflow->sent = max_u64(outflow->sent, received);
    outflow->mending = false;
    flights_land(&outflow->flights, received);
    if (outflow->timed_ns != 0 && received >= outflow->timed_end) {
        uint64_t sample_ns = min_u64(now_ns - outflow->timed_ns, MAX_PATIENCE_NS);
        outflow->round_trip_ns = (3 * outflow->round_trip_ns + sample_ns) / 4;
        outflow->timed_ns = 0;
    }
    if (outflow->answered) {
        outflow->strikes = 0;
        outflow->due_ns = now_ns + patience_ns(outflow);
    }
}

void outflow_hear(struct outflow *outflow, const struct datagram_header *header, uint64_t now_ns)
{
    outflow->credits = (uint32_t)min_u64(max_u64(header->credits, 1), DATAGRAM_MAX_CREDITS);
    outflow_acknowledge(outflow, header->received, now_ns);
    if ((header->flags & DATAGRAM_PROBE) != 0 && !outflow->answered) {
        outflow->answered = true;
        outflow->strikes = 0;
    }
    if ((header->flags & DATAGRAM_GAP) != 0 && header->received == outflow->acknowledged &&
        !outflow->mending)
        go_back(outflow);
}
