/*
 * Tells a torn write from a damaged one, where no mark does. A power loss leaves whole sectors
 * unwritten, and such a record was never synced. Any other may have been acknowledged.
 */
#include <stdlib.h>

#include "storage/internal.h"

/* In a record up to this size every bit is tried. A larger one's zeros may be its own. */
#define SEARCH_BYTES (4 * KIB)

/* Fewer zeros than this at a record's edge may well be its own. */
#define LEAST_HOLE_BYTES 16

static bool is_one_bit_off(uint8_t *bytes, size_t length, struct log_point at, uint64_t size)
{
    size_t searched = size <= min_u64(length, SEARCH_BYTES) ? size : sizeof(struct record);
    struct cursor cursor = cursor_in_bytes(bytes, length, at);
    bool found = false;
    for (size_t bit = 0; bit < 8 * searched && !found; bit++) {
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
        found = cursor_check(&cursor);
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    return found;
}

static bool has_hole(const uint8_t *bytes, uint64_t size, uint64_t offset)
{
    for (uint64_t at = 0, part = 0; at < size; at += part) {
        part = min_u64(size - at, DISK_SECTOR_BYTES - (offset + at) % DISK_SECTOR_BYTES);
        if (part >= LEAST_HOLE_BYTES && bytes[at] == 0 &&
            memcmp(bytes + at, bytes + at + 1, part - 1) == 0)
            return true;
    }
    return false;
}

static bool looks_damaged(uint8_t *bytes, size_t length, struct log_point at, uint64_t offset)
{
    struct record header;
    if (length < sizeof header)
        return false;
    memcpy(&header, bytes, sizeof header);
    uint64_t size = record_size(header.length);
    bool was_begun = header.kind != 0 && header.epoch != 0 && record_index_may_fit(&header, at);
    return is_one_bit_off(bytes, length, at, was_begun ? size : sizeof header) ||
           (was_begun && size <= length && (size > SEARCH_BYTES || !has_hole(bytes, size, offset)));
}

enum store_result tail_looks_damaged(struct store *store, struct log_point tail, bool *damaged)
{
    struct segment *segment = NULL;
    size_t number = catalog_find_position(&store->catalog, tail.position);
    *damaged = true; /* every segment but the newest was synced */
    if (number + 1 < store->catalog.count)
        return STORE_OK;
    TRY(must(reach_segment(store, number, &segment)));
    size_t length = MAX_RECORD_BYTES;
    uint8_t *bytes = malloc(length);
    if (bytes == NULL)
        return io_out_of_memory(&store->io);
    uint64_t offset = segment_offset(segment, tail.position);
    enum store_result result = io_read(&store->io, &segment->file, offset, bytes, &length);
    *damaged = result == STORE_OK && looks_damaged(bytes, length, tail, offset);
    free(bytes);
    return must(result);
}
