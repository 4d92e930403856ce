#include "tests/unit/core_support.h"

#include <stdlib.h>

void setup_log(struct log *log, struct log_memory *memory, uint64_t ring_bytes)
{
    history_free(&log->history);
    producers_close(&log->producers);
    memset(memory, 0, sizeof *memory);
    *log = (struct log){
        .ring = {memory->ring, ring_bytes},
        .keep_area = &memory->keep,
        .write_span = WRITE_SPAN,
    };
    ck_assert(producers_open(&log->producers, 4, 1));
    log_rebase(log, &(struct log_base){.cluster_id = CLUSTER_ID, .first = {.chain = CLUSTER_ID}},
               FIRST_LEVEL);
    log_disk_advanced(log, log->tail, true);
}

struct keep saved_keep(const struct log *log)
{
    struct keep keep;
    ck_assert(keep_load(log->keep_area, &keep));
    return keep;
}

void add_entries(struct log *log, uint64_t epoch, int count)
{
    for (int i = 0; i < count; i++) {
        uint64_t payload[2] = {epoch, log->tail.position};
        struct record record = {.kind = RECORD_ENTRY, .epoch = epoch};
        log_append(log, &record, slice_of(payload, sizeof payload));
    }
}

void add_epoch(struct log *log, uint64_t epoch, int entries)
{
    struct record start = {.kind = RECORD_EPOCH_START, .epoch = epoch};
    log_append(log, &start, slice_of(NULL, 0));
    add_entries(log, epoch, entries);
}

struct log_point land_entry(const struct log *log, struct log_point at, uint64_t epoch)
{
    uint64_t payload[2] = {epoch, at.position};
    struct record record = {.kind = RECORD_ENTRY, .epoch = epoch};
    record_write(&log->ring, at, &record, slice_of(payload, sizeof payload));
    return point_after(at, &record);
}

bool is_zero(const struct ring *ring, uint64_t from, uint64_t to)
{
    for (uint64_t position = from; position < to; position++) {
        if (ring->bytes[ring_offset(ring, position)] != 0)
            return false;
    }
    return true;
}
