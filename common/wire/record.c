#include "common/wire/record.h"

#include <stdatomic.h>

/* Inlined: a call through the shared library costs as much as hashing a small entry. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/base/mutation.h"
#include "common/base/snapshot.h"

#define CHECKSUM_BYTES sizeof(uint64_t)

/* Up to this size, hashing stale bytes in vain costs less than a first look would. */
#define SMALL_RECORD_BYTES 512

uint64_t checksum_of(const void *bytes, size_t length, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, length, seed);
}

/* Out of line, since its large state is needed only once a lap. */
__attribute__((noinline)) static uint64_t checksum_of_parts(struct slice slice, uint64_t seed)
{
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset_withSeed(&state, seed);
    XXH3_64bits_update(&state, slice.part[0], slice.length[0]);
    XXH3_64bits_update(&state, slice.part[1], slice.length[1]);
    return XXH3_64bits_digest(&state);
}

static uint64_t seed_at(struct log_point at)
{
    return MUTATED("no-chain-in-checksum") ? 0 : at.chain;
}

static uint64_t record_checksum(const struct ring *ring, struct log_point at, uint64_t size)
{
    struct slice covered = ring_slice(ring, at.position + CHECKSUM_BYTES, size - CHECKSUM_BYTES);
    if (covered.length[1] > 0)
        return checksum_of_parts(covered, seed_at(at));
    return checksum_of(covered.part[0], covered.length[0], seed_at(at));
}

uint64_t batch_count(struct slice payload)
{
    uint64_t count = 0;
    for (size_t at = 0; at < slice_length(payload); count++) {
        struct batch_item item;
        if (count == MAX_BATCH_ENTRIES || slice_length(payload) - at < sizeof item)
            return 0;
        slice_copy(&item, slice_part(payload, at, sizeof item));
        at += sizeof item + align8(item.length);
        if (at > slice_length(payload) || (item.flags & ~(uint32_t)ENTRY_FIELDS) != 0)
            return 0;
    }
    return count;
}

static uint64_t count_entries(const struct record *record, struct slice payload)
{
    return record->kind == RECORD_BATCH ? batch_count(payload) : record->kind == RECORD_ENTRY;
}

bool record_index_may_fit(const struct record *record, struct log_point at)
{
    uint64_t entries = record->index - at.index;
    if (record->kind == RECORD_BATCH)
        return entries >= 1 && entries <= MAX_BATCH_ENTRIES;
    return entries == (record->kind == RECORD_ENTRY);
}

static const uint64_t padding = 0;

/* This and the next hash the copy, not the source, which a client could still be changing. */
static void write_whole(uint8_t *place, uint64_t size, uint64_t chain, struct record *record,
                        struct slice payload)
{
    memcpy(place + size - sizeof padding, &padding, sizeof padding);
    /* Word by word, since a wider load of what was just stored in parts stalls the processor. */
    uint64_t words[] = {record->length | (uint64_t)record->kind << 32 |
                            (uint64_t)record->user << 40 | (uint64_t)record->flags << 48,
                        record->epoch, record->index, record->producer, record->sequence};
#pragma GCC unroll 5
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        memcpy(place + CHECKSUM_BYTES + i * sizeof *words, &words[i], sizeof *words);
    slice_copy(place + sizeof *record, payload);
    record->checksum = checksum_of(place + CHECKSUM_BYTES, size - CHECKSUM_BYTES, chain);
    memcpy(place, &record->checksum, CHECKSUM_BYTES);
}

/* The header goes by value, so that the common case can keep it in registers. */
__attribute__((noinline)) static uint64_t write_across_end(const struct ring *ring,
                                                           struct log_point at,
                                                           struct record record,
                                                           struct slice payload)
{
    uint64_t size = record_size(record.length);
    ring_write(ring, at.position + size - sizeof padding, &padding, sizeof padding);
    ring_write(ring, at.position, &record, sizeof record);
    ring_write_slice(ring, at.position + sizeof record, payload);
    snapshot_pin(ring->bytes);
    uint64_t checksum = record_checksum(ring, at, size);
    ring_write(ring, at.position, &checksum, CHECKSUM_BYTES);
    return checksum;
}

void record_write(const struct ring *ring, struct log_point at, struct record *record,
                  struct slice payload)
{
    record->length = (uint32_t)slice_length(payload);
    record->index = at.index + count_entries(record, payload);
    record->checksum = 0;
    uint64_t size = record_size(record->length);
    uint64_t offset = ring_offset(ring, at.position);
    if (size <= ring->size - offset)
        write_whole(ring->bytes + offset, size, seed_at(at), record, payload);
    else
        record->checksum = write_across_end(ring, at, *record, payload);
}

static bool header_may_fit(const struct record *record, struct log_point at, uint64_t room)
{
    return record->length <= MAX_ENTRY_BYTES && record_size(record->length) <= room &&
           record_index_may_fit(record, at) && record->kind != 0;
}

__attribute__((noinline)) static bool check_any(const struct ring *ring, struct log_point at,
                                                uint64_t room, struct record *record)
{
    struct record first_look;
    ring_read(ring, at.position, &first_look, sizeof first_look);
    snapshot_pin(&first_look);
    if (!header_may_fit(&first_look, at, room) ||
        record_checksum(ring, at, record_size(first_look.length)) != first_look.checksum)
        return false;

    /* The first look may have caught the header half written. The checksum saw it whole. */
    atomic_thread_fence(memory_order_acquire);
    ring_read(ring, at.position, record, sizeof *record);
    return record->kind != RECORD_BATCH ||
           record->index - at.index ==
               batch_count(ring_slice(ring, at.position + sizeof *record, record->length));
}

/* The common case, of a single entry that lies in one piece. False says nothing. */
static bool check_entry(const uint8_t *place, struct log_point at, uint64_t room,
                        struct record *record)
{
    uint32_t length = 0;
    memcpy(&length, place + offsetof(struct record, length), sizeof length);
    snapshot_pin(&length);
    uint64_t size = record_size(length);
    if (size > room || size > SMALL_RECORD_BYTES)
        return false;
    __builtin_prefetch(place + SMALL_RECORD_BYTES);
    uint64_t checksum = checksum_of(place + CHECKSUM_BYTES, size - CHECKSUM_BYTES, seed_at(at));
    atomic_thread_fence(memory_order_acquire);
    memcpy(record, place, sizeof *record);
    snapshot_pin(record);
    return record->checksum == checksum && record->length == length &&
           record->kind == RECORD_ENTRY && record->index == at.index + 1;
}

bool record_check(const struct ring *ring, struct log_point at, uint64_t room,
                  struct record *record)
{
    if (room < sizeof *record)
        return false;
    uint64_t offset = ring_offset(ring, at.position);
    uint64_t unbroken = min_u64(room, ring->size - offset);
    if (unbroken >= sizeof *record && check_entry(ring->bytes + offset, at, unbroken, record))
        return true;
    struct record other;
    bool is_valid = check_any(ring, at, room, &other);
    if (is_valid)
        *record = other;
    return is_valid;
}

bool cursor_check(struct cursor *cursor)
{
    struct log_point at = cursor->at;
    uint64_t room = cursor->end - min_u64(cursor->end, at.position);
    at.position -= cursor->origin;
    return record_check(&cursor->source, at, room, &cursor->record);
}

HOT_LOOP struct log_point cursor_checked_end(struct cursor cursor)
{
    while (cursor_check(&cursor))
        cursor_advance(&cursor);
    return cursor.at;
}
