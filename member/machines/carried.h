/*
 * Carried entries: copies of kept entries, further on in the log.
 *
 * A log is trimmed only at its start, so under `retain = all` one old entry would keep every later
 * command and snapshot. The leader therefore copies such entries forward, and registers the copies
 * as the snapshot of a machine of its own. Then the start can go, and readers get the copies.
 */
#ifndef BATON_MEMBER_MACHINES_CARRIED_H
#define BATON_MEMBER_MACHINES_CARRIED_H

#include "common/wire/machine.h"

/* A place among the copies. It starts as zeros at their machine's `from`. */
struct carried_place {
    uint64_t index; /* entries before it */
    uint64_t epoch; /* of the next one */
};

/* Moves the place past the record at the cursor. True if it is a copy, whose header it restores. */
static inline bool carried_pass(struct carried_place *place, const struct cursor *records,
                                struct record *original)
{
    struct slice payload = cursor_payload(records);
    *original = records->record;
    if (original->kind == RECORD_LABEL && original->length == sizeof *place)
        slice_copy(place, payload);
    if (original->kind != RECORD_CARRIED)
        return false;
    bool is_batch = (original->flags & RECORD_WAS_BATCH) != 0;
    place->index += is_batch ? batch_count(payload) : 1;
    original->kind = is_batch ? RECORD_BATCH : RECORD_ENTRY;
    original->flags &= (uint16_t)~RECORD_WAS_BATCH;
    original->epoch = place->epoch;
    original->index = place->index;
    return true;
}

#endif
