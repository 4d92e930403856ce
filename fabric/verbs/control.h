/*
 * A link's control queue pair: heartbeat reads and messages. The peer may not write through it.
 *
 * A message is sent only when the peer is known to have a receive posted for it. Otherwise a frozen
 * peer would hold up the queue, and with it the reads that show it to be frozen.
 */
#ifndef BATON_FABRIC_VERBS_CONTROL_H
#define BATON_FABRIC_VERBS_CONTROL_H

#include "fabric/verbs/pair.h"
#include "fabric/verbs/sizes.h"

struct verbs_control_buffers {
    union {
        struct beacon beacon;
        uint8_t page[BEACON_FILE_BYTES];
    } read;
    uint8_t sends[VERBS_MESSAGE_WINDOW][MAX_MESSAGE_BYTES];
    uint8_t receives[VERBS_CONTROL_RECEIVES][MAX_MESSAGE_BYTES];
};

struct verbs_arrival {
    uint32_t slot;
    uint32_t length;
};

/* The counts only rise, and may wrap. */
struct verbs_control {
    struct verbs_pair pair;
    int peer;
    struct verbs_control_buffers *buffers;
    uint32_t buffers_key;
    struct verbs_target beacon; /* the peer's */
    bool reading;
    bool has_read; /* buffers->read is new, and no read is posted until this is cleared */

    uint32_t sent;
    uint32_t sends_done;
    uint32_t sends_credited;

    struct verbs_arrival inbox[VERBS_MESSAGE_WINDOW];
    uint32_t arrived;
    uint32_t taken;
    uint32_t released;
    uint32_t credited;
    uint32_t credits_in_flight;

    char failure[160]; /* the first one, or empty */
};

/* Posts every receive. `pair`, bound already, and the fields up to `buffers_key` must be set. */
void verbs_control_start(struct verbs_control *control);

/* Reads the first `length` bytes of the peer's beacon page, unless a read is under way. */
void verbs_control_read(struct verbs_control *control, uint32_t length);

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
