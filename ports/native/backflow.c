#include "ports/native/backflow.h"

/* Notices wait behind no more than this. It also covers all that datagrams can have in flight. */
#define FRAME_BYTES ((uint64_t)DATAGRAM_MAX_CREDITS * DATAGRAM_MAX_BYTES)

static bool is_waiting(const struct backflow *backflow)
{
    return backflow->flights.count > 0 || backflow->held;
}

struct parcel backflow_next(const struct backflow *backflow, uint64_t produced, uint64_t now_ns)
{
    uint64_t fresh = produced - backflow->sent;
    bool overdue = is_waiting(backflow) && now_ns >= backflow->due_ns;
    if (!overdue && fresh == 0)
        return (struct parcel){CARRIER_NONE, produced, 0};
    if (!overdue && fresh <= backflow->piece_bytes && backflow->flights.count < backflow->credits)
        return (struct parcel){CARRIER_DATAGRAM, backflow->sent, fresh};
    return (struct parcel){CARRIER_TCP, backflow->settled,
                           min_u64(produced - backflow->settled, FRAME_BYTES)};
}

void backflow_sent(struct backflow *backflow, struct parcel parcel, uint64_t now_ns)
{
    backflow->sent = parcel.position + parcel.length;
    backflow->held = false;
    if (parcel.carrier == CARRIER_TCP) {
        backflow->settled = backflow->sent;
        backflow->flights.count = 0;
        return;
    }
    if (backflow->flights.count == 0)
        backflow->due_ns = now_ns + BACKFLOW_PATIENCE_NS;
    flights_add(&backflow->flights, backflow->sent);
}

void backflow_hold(struct backflow *backflow, uint64_t now_ns)
{
    if (!is_waiting(backflow))
        backflow->due_ns = now_ns + BACKFLOW_PATIENCE_NS;
    backflow->held = true;
}

void backflow_hear(struct backflow *backflow, const struct datagram_header *header, uint64_t now_ns)
{
    backflow->credits = (uint32_t)min_u64(header->credits, DATAGRAM_MAX_CREDITS);
    if (header->received > backflow->settled && header->received <= backflow->sent) {
        backflow->settled = header->received;
        flights_land(&backflow->flights, header->received);
        backflow->due_ns = now_ns + BACKFLOW_PATIENCE_NS;
    }
    if ((header->flags & DATAGRAM_GAP) != 0)
        backflow->due_ns = now_ns;
}
