/* Overwriting damage with good records from elsewhere. */
#include <inttypes.h>

#include "common/base/invariant.h"
#include "storage/internal.h"

enum store_result reach_or_remake_segment(struct store *store, size_t number,
                                          struct segment **segment)
{
    enum store_result result = reach_segment(store, number, segment);
    if (result != STORE_DAMAGED)
        return result;
    TRY(segment_create(&store->io, *segment, store->lineage, store->catalog.starts[number]));
    TRY(io_sync_folder(&store->io));
    return segment_write_header(&store->io, *segment, (*segment)->start);
}

static enum store_result patch(struct store *store, uint64_t position, const uint8_t *records,
                               size_t length)
{
    while (length > 0) {
        size_t number = catalog_find_position(&store->catalog, position);
        size_t part = min_u64(length, segment_end(store, number) - position);
        struct segment *segment = NULL;
        TRY(reach_or_remake_segment(store, number, &segment));
        TRY(io_write(&store->io, &segment->file, segment_offset(segment, position),
                     slice_of(records, part)));
        TRY(io_sync(&store->io, &segment->file));
        position += part;
        records += part;
        length -= part;
    }
    return STORE_OK;
}

enum store_result store_patch(struct store *store, struct log_point at, const void *records,
                              size_t length)
{
    TRY(change_begin(store));
    assert(at.position + length <= store->tail.position);
    if (at.position < store_first(store).position)
        return report_trimmed(store);
    if (cursor_checked_end(cursor_in_bytes(records, length, at)).position != at.position + length) {
        error_set(&store->io.error, "the records offered for position %" PRIu64 " do not fit there",
                  at.position);
        return STORE_DAMAGED;
    }
    enum store_result result;
    do
        result = patch(store, at.position, records, length);
    while (made_room(store, &result));
    return change_end(store, result);
}
