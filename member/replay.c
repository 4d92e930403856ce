/* Start-up: brings what is worked out from the log up to the end of the segments. */
#include "member/replay.h"

/* How much of the log is read, at the least, for a table of producers that was not saved. */
#define REACH_BYTES (32 * MIB)

typedef void apply_record(struct log *log, struct log_point at, const struct record *record,
                          struct slice payload);

static bool replay(struct log *log, struct store *store, struct log_point at, uint8_t *buffer,
                   apply_record *apply)
{
    uint64_t end = log_stored(log).position;
    while (at.position < end) {
        struct log_point reached;
        if (store_read(store, at, end, buffer, log->write_span, &reached) != STORE_OK ||
            reached.position == at.position)
            return false;
        for (const uint8_t *next = buffer; at.position < reached.position;) {
            struct record record;
            memcpy(&record, next, sizeof record);
            apply(log, at, &record, slice_of(next + sizeof record, record.length));
            at = point_after(at, &record);
            next += record_size(record.length);
        }
    }
    return true;
}

static void apply_to_history(struct log *log, struct log_point at, const struct record *record,
                             struct slice payload)
{
    history_apply(&log->history, at, record, payload);
}

int replay_history(struct log *log, struct store *store, uint8_t *buffer, struct error *error)
{
    struct log_point mark = store_found(store)->mark;
    history_cut(&log->history, min_u64(mark.position, log_stored(log).position));
    if (replay(log, store, mark, buffer, apply_to_history))
        return 0;
    return error_set(error, "cannot read back the log's end: %s", store_error(store));
}

static void apply_to_producers(struct log *log, struct log_point at, const struct record *record,
                               struct slice payload)
{
    (void)payload;
    if (record_has_entries(record))
        producers_apply(&log->producers, record, at.index + 1, log->commit.index);
}

/* Only a log that passes through `from` can be read on from it, as the checksums are chained. */
static bool continue_producers(struct log *log, struct store *store, struct log_point from,
                               uint8_t *buffer)
{
    struct log_point end = log_stored(log);
    if (from.position >= end.position)
        return from.position == end.position && from.chain == end.chain;
    return replay(log, store, from, buffer, apply_to_producers);
}

static bool ring_leads_to(const struct log *log, struct log_point to)
{
    struct log_point at = log_stored(log);
    struct record record;
    while (at.position < to.position &&
           record_check(&log->ring, at, log_window_end(log) - at.position, &record))
        at = point_after(at, &record);
    return at.position == to.position && at.chain == to.chain;
}

static bool segments_lead_to(const struct log *log, struct store *store, struct log_point to,
                             uint8_t *buffer)
{
    struct log_point at = log_stored(log);
    while (at.position < to.position) {
        struct log_point from = at;
        if (store_read(store, from, to.position, buffer, log->write_span, &at) != STORE_OK ||
            at.position == from.position)
            return false;
    }
    return at.chain == to.chain;
}

/* The process may have died between the copy that saved the table and its note beside the ring. */
static void store_up_to(struct log *log, struct store *store, struct log_point to, uint8_t *buffer)
{
    if (to.position > log_stored(log).position &&
        to.position <= store_found(store)->tail.position && ring_leads_to(log, to) &&
        segments_lead_to(log, store, to, buffer))
        log->keep.stored = to;
}

struct log_point replay_producers(struct log *log, struct store *store, uint8_t *buffer)
{
    const struct store_found *found = store_found(store);
    struct log_point saved = {0};
    if (producers_decode(&log->producers, &saved, found->producers.bytes,
                         found->producers.length)) {
        store_up_to(log, store, saved, buffer);
        if (continue_producers(log, store, saved, buffer))
            return saved;
    }

    /* Without that, the table begins further on, and is partial until a peer supplies one. */
    const struct log_point starts[] = {store_segment_before(store, REACH_BYTES), found->mark,
                                       log_stored(log)};
    for (const struct log_point *start = starts;; start++) {
        producers_restart(&log->producers, start->index);
        if (continue_producers(log, store, *start, buffer))
            return *start;
    }
}
