/*
 * Tells a torn write from a damaged one, where no mark does. A power loss leaves whole sectors
 * unwritten, as zeros, filler or a near slot, and such a record was never synced. Any other may
 * have been acknowledged.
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

/* The bytes from a bad record on, as far as the file goes. */
struct suspect {
    uint8_t *bytes;
    size_t length;
    struct log_point at;
    uint64_t offset;
};

/* Whether its first `size` bytes show any of what was there before. */
static bool has_leftover(const struct suspect *suspect, uint64_t size)
{
    for (uint64_t at = 0, word = 0; at + sizeof word <= min_u64(size, suspect->length);
         at += sizeof word) {
        const uint8_t *place = suspect->bytes + at;
        memcpy(&word, place, sizeof word);
        if (word == filler_at(suspect->at.position + at) ||
            ((suspect->offset + at + sizeof(struct near_slot)) % DISK_BLOCK_BYTES == 0 &&
             envelope_is_intact((const struct envelope *)place, MARK_MAGIC, suspect->length - at)))
            return true;
    }
    return false;
}

static enum tail_looks judge(const struct suspect *suspect, uint64_t unmarked_to)
{
    struct record header = {0};
    memcpy(&header, suspect->bytes, min_u64(suspect->length, sizeof header));
    bool was_begun =
        header.kind != 0 && header.epoch != 0 && record_index_may_fit(&header, suspect->at);
    uint64_t size = was_begun ? record_size(header.length) : sizeof header;
    bool is_mendable = suspect->length >= sizeof header &&
                       is_one_bit_off(suspect->bytes, suspect->length, suspect->at, size);
    if (!is_mendable && has_leftover(suspect, size))
        return TAIL_TORN;
    if (suspect->at.position + size <= unmarked_to)
        return TAIL_DESTROYED;
    return is_mendable ||
                   (was_begun && size <= suspect->length &&
                    (size > SEARCH_BYTES || !has_hole(suspect->bytes, size, suspect->offset)))
               ? TAIL_DAMAGED
               : TAIL_TORN;
}

enum store_result judge_tail(struct store *store, struct log_point tail, uint64_t unmarked_to,
                             enum tail_looks *looks)
{
    struct segment *segment = NULL;
    size_t number = catalog_find_position(&store->catalog, tail.position);
    *looks = TAIL_DAMAGED; /* every segment but the newest was synced */
    if (number + 1 < store->catalog.count)
        return STORE_OK;
    TRY(must(reach_segment(store, number, &segment)));
    struct suspect suspect = {malloc(MAX_RECORD_BYTES), MAX_RECORD_BYTES, tail,
                              segment_offset(segment, tail.position)};
    if (suspect.bytes == NULL)
        return io_out_of_memory(&store->io);
    enum store_result result =
        io_read(&store->io, &segment->file, suspect.offset, suspect.bytes, &suspect.length);
    if (result == STORE_OK)
        *looks = judge(&suspect, unmarked_to);
    free(suspect.bytes);
    return must(result);
}
