/* Puts a byte stream back together from pieces that may come twice, or too early. */
#ifndef BATON_COMMON_BASE_STREAM_H
#define BATON_COMMON_BASE_STREAM_H

#include "common/base/queue.h"

struct stream_piece {
    uint64_t position;
    const uint8_t *bytes;
    size_t length;
};

enum stream_fate {
    STREAM_TAKEN, /* as much of it as was new */
    STREAM_EARLY, /* something before it is missing */
    STREAM_NO_ROOM,
};

/* `queue` is the producer's end, whose position is how much has arrived. Publishes nothing. */
static inline enum stream_fate stream_take(struct queue *queue, struct stream_piece piece)
{
    if (piece.position > queue->position)
        return STREAM_EARLY;
    uint64_t known = queue->position - piece.position;
    if (known >= piece.length)
        return STREAM_TAKEN;
    uint64_t fresh = piece.length - known;
    if (!queue_has_room(queue, fresh))
        return STREAM_NO_ROOM;
    ring_write(&queue->ring, queue->position, piece.bytes + known, fresh);
    queue->position += fresh;
    return STREAM_TAKEN;
}

/* Which way a sender's next bytes go. */
enum carrier {
    CARRIER_NONE,
    CARRIER_TCP,
    CARRIER_DATAGRAM,
};

/* A stretch of a stream, and its way. */
struct stream_span {
    enum carrier carrier;
    uint64_t position;
    uint64_t length;
};

#endif
