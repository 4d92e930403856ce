/*
 * A link's control queue pair: heartbeat reads and messages. The peer may not write through it.
 *
 * A message is sent only when the peer is known to have a receive posted for it. Otherwise a frozen
 * peer would hold up the queue, and with it the reads that show it to be frozen.
 */
#ifndef BATON_FABRIC_VERBS_CONTROL_H
#define BATON_FABRIC_VERBS_CONTROL_H

#include "fabric/verbs/pair.h"

union verbs_reading {
    struct beacon beacon;
    uint8_t proof[VERBS_PROOF_BYTES];
};

struct verbs_arrival {
    uint32_t slot;
    uint32_t length;
};

/* The counts only rise. */
struct verbs_control {
    struct verbs_pair pair;
    int peer;
    uint32_t depth; /* of the receive queue, and of each array here */
    uint32_t buffers_key;
    union verbs_reading *read;
    uint8_t (*sends)[MAX_MESSAGE_BYTES];
    uint8_t (*receives)[MAX_MESSAGE_BYTES];
    struct verbs_arrival *inbox;

    uint32_t window; /* what the end with the shorter queue can take; set before connecting */
    bool reading;
    bool has_read; /* `read` is new, and no read is posted until this is cleared */

    uint64_t sent;
    uint64_t sends_done;
    uint64_t sends_credited;

    uint64_t arrived;
    uint64_t taken;
    uint64_t released;
    uint64_t credited;
    uint32_t credits_in_flight;

    char failure[160]; /* the first one, or empty */
};

/* Messages that may be on their way to a peer, or waiting there for its process. */
static inline uint32_t verbs_message_window(uint32_t receive_depth)
{
    return (receive_depth / VERBS_MAX_CREDITS - 1) * VERBS_MAX_CREDITS;
}

size_t verbs_control_buffer_bytes(uint32_t depth);

/* Posts every receive. `pair`, bound already, and the fields up to `buffers_key` must be set. */
void verbs_control_start(struct verbs_control *control, void *buffers);

/* Does nothing if a read is under way. */
void verbs_control_read(struct verbs_control *control, struct verbs_target source, uint32_t length);

bool verbs_control_send(struct verbs_control *control, const void *bytes, size_t length);

void verbs_control_complete(struct verbs_control *control, const struct ibv_wc *completion);

static inline bool verbs_control_has_message(const struct verbs_control *control)
{
    return control->taken != control->arrived;
}

/* The oldest message, which stays in place until verbs_control_release(). */
const void *verbs_control_take(struct verbs_control *control, size_t *length);
void verbs_control_release(struct verbs_control *control);

#endif
