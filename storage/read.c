/* Reading and finding records. Nothing leaves here unchecked. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/base/invariant.h"
#include "storage/internal.h"

#define SCRATCH_BYTES (128 * KIB)

/* One read of consecutive records within a segment. */
struct reading {
    struct log_point from;
    uint8_t *buffer;
    size_t capacity;

    const struct segment *segment;
    uint64_t room; /* from `from` to the segment's end */
    size_t filled;
    size_t first_record_bytes; /* as its header claims, if that is possible at all; else zero */
    bool unreadable;
};

enum store_result reach_segment(struct store *store, size_t number, struct segment **segment)
{
    struct log_point start = store->catalog.starts[number];
    *segment = number + 1 == store->catalog.count ? &store->newest : &store->older;
    if ((*segment)->file.is_open && (*segment)->start.position == start.position)
        return STORE_OK;
    return segment_open(&store->io, *segment, store->lineage, start);
}

enum store_result report_trimmed(struct store *store)
{
    error_set(&store->io.error, "entries before %" PRIu64 " have been trimmed",
              store_first(store).index + 1);
    return STORE_TRIMMED;
}

static enum store_result report_damage(struct store *store, const struct reading *reading)
{
    error_set(&store->io.error,
              "the record after entry %" PRIu64 " is damaged or missing (%s/%s, offset %" PRIu64
              ")",
              reading->from.index, store->io.files->folder, reading->segment->file.name.text,
              segment_offset(reading->segment, reading->from.position));
    return STORE_DAMAGED;
}

/* Tries to have `wanted` bytes in the buffer. The segment, file or buffer may end sooner. */
static enum store_result fill(struct store *store, struct reading *reading, uint64_t wanted)
{
    wanted = min_u64(wanted, min_u64(reading->room, reading->capacity));
    if (wanted <= reading->filled)
        return STORE_OK;
    size_t length = wanted - reading->filled;
    uint64_t offset = segment_offset(reading->segment, reading->from.position + reading->filled);
    enum store_result result = io_read(&store->io, &reading->segment->file, offset,
                                       reading->buffer + reading->filled, &length);
    reading->filled += length;
    reading->unreadable = result != STORE_OK;
    return result;
}

static enum store_result fill_first_record(struct store *store, struct reading *reading)
{
    struct record record;
    TRY(fill(store, reading, sizeof record));
    if (reading->filled < sizeof record)
        return STORE_OK;
    memcpy(&record, reading->buffer, sizeof record);
    if (record.length > MAX_ENTRY_BYTES || record_size(record.length) > reading->room)
        return STORE_OK;
    reading->first_record_bytes = record_size(record.length);
    return fill(store, reading, reading->first_record_bytes);
}

static enum store_result check_records(struct store *store, const struct reading *reading,
                                       uint64_t limit, struct log_point *end)
{
    struct cursor cursor = cursor_in_bytes(reading->buffer, reading->filled, reading->from);
    if (!cursor_check(&cursor))
        return report_damage(store, reading);
    if (point_after(cursor.at, &cursor.record).position <= limit) {
        cursor_advance(&cursor);
        cursor.end = min_u64(cursor.end, limit);
        cursor.at = cursor_checked_end(cursor);
    }
    *end = cursor.at;
    return STORE_OK;
}

static enum store_result read_records(struct store *store, struct reading *reading, uint64_t limit,
                                      struct log_point *end)
{
    size_t number = catalog_find_position(&store->catalog, reading->from.position);
    struct segment *segment = NULL;
    enum store_result opened = reach_segment(store, number, &segment);
    if (opened != STORE_OK) {
        reading->unreadable = opened != STORE_DAMAGED;
        return STORE_DAMAGED;
    }
    reading->segment = segment;
    reading->room = segment_end(store, number) - reading->from.position;

    /* A bad sector further on must not condemn the first record, which gets a try of its own. */
    (void)fill(store, reading, limit - reading->from.position);
    /* Only all of it can tell a record that crosses the limit from one with a damaged length. */
    TRY(fill_first_record(store, reading));
    return check_records(store, reading, limit, end);
}

enum store_result store_read(struct store *store, struct log_point from, uint64_t limit,
                             void *buffer, size_t capacity, struct log_point *end)
{
    *end = from;
    if (from.position < store_first(store).position)
        return report_trimmed(store);
    limit = min_u64(limit, store->tail.position);
    if (from.position >= limit)
        return STORE_OK;
    struct reading reading = {.from = from, .buffer = buffer, .capacity = capacity};
    return read_records(store, &reading, limit, end);
}

static enum store_result grow_scratch(struct store *store, size_t bytes)
{
    if (bytes <= store->scratch_bytes)
        return STORE_OK;
    free(store->scratch);
    store->scratch = malloc(bytes);
    store->scratch_bytes = store->scratch == NULL ? 0 : bytes;
    return store->scratch == NULL ? io_out_of_memory(&store->io) : STORE_OK;
}

enum store_result read_to_scratch(struct store *store, struct log_point from, struct log_point *end,
                                  bool *unreadable)
{
    size_t wanted = max_u64(min_u64(SCRATCH_BYTES, store->segment_bytes), sizeof(struct record));
    for (;;) {
        TRY(grow_scratch(store, wanted));
        struct reading reading = {
            .from = from, .buffer = store->scratch, .capacity = store->scratch_bytes};
        enum store_result result = read_records(store, &reading, UINT64_MAX, end);
        *unreadable = reading.unreadable;
        if (reading.first_record_bytes <= reading.capacity)
            return result;
        wanted = reading.first_record_bytes;
    }
}

/* Steps over the records in the scratch buffer, while at most `entries` entries lie behind. */
static struct log_point skip_entries(const struct store *store, struct log_point from, uint64_t end,
                                     uint64_t entries)
{
    struct cursor cursor = cursor_in_bytes(store->scratch, end - from.position, from);
    while (cursor.at.index < entries && cursor_load(&cursor) && cursor.record.index <= entries)
        cursor_advance(&cursor);
    return cursor.at;
}

enum store_result store_seek(struct store *store, uint64_t index, struct log_point *point)
{
    if (index <= store_first(store).index)
        return report_trimmed(store);
    uint64_t entries = index - 1;
    assert(entries <= store->tail.index);
    if (entries == store->tail.index) {
        *point = store->tail;
        return STORE_OK;
    }
    *point = store->catalog.starts[catalog_find_entries(&store->catalog, entries)];
    while (point->index < entries) {
        struct log_point end;
        bool unreadable = false;
        TRY(read_to_scratch(store, *point, &end, &unreadable));
        *point = skip_entries(store, *point, end.position, entries);
        if (point->position < end.position)
            break;
    }
    return STORE_OK;
}
