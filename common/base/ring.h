/* A window on an endless byte stream: position P lives at offset P modulo the size. */
#ifndef BATON_COMMON_BASE_RING_H
#define BATON_COMMON_BASE_RING_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "common/base/snapshot.h"

struct ring {
    uint8_t *bytes;
    uint64_t size;
};

/* A run of bytes that may be split in two by a ring's end. */
struct slice {
    const uint8_t *part[2];
    size_t length[2];
};

static inline struct slice slice_of(const void *bytes, size_t length)
{
    return (struct slice){{bytes, bytes}, {length, 0}};
}

static inline size_t slice_length(struct slice slice)
{
    return slice.length[0] + slice.length[1];
}

/* The `length` bytes from `offset` on, which must lie within the slice. */
static inline struct slice slice_part(struct slice slice, size_t offset, size_t length)
{
    if (offset >= slice.length[0])
        return slice_of(slice.part[1] + (offset - slice.length[0]), length);
    size_t first = length <= slice.length[0] - offset ? length : slice.length[0] - offset;
    return (struct slice){{slice.part[0] + offset, slice.part[1]}, {first, length - first}};
}

/* The copy is pinned, since a slice often lies in a client's queue. */
static inline void slice_copy(void *target, struct slice slice)
{
    if (slice.length[0] > 0)
        memcpy(target, slice.part[0], slice.length[0]);
    if (slice.length[1] > 0)
        memcpy((uint8_t *)target + slice.length[0], slice.part[1], slice.length[1]);
    snapshot_pin(target);
}

static inline uint64_t ring_offset(const struct ring *ring, uint64_t position)
{
    uint64_t mask = ring->size - 1;
    if ((ring->size & mask) == 0)
        return position & mask;
    return position < ring->size ? position : position % ring->size;
}

/*
 * For one who writes small things one after another: starts to take over two cache lines some way
 * beyond `position`. Otherwise each store waits for its line, and holds up the loads behind it.
 */
__attribute__((always_inline)) static inline void ring_prepare_write(const struct ring *ring,
                                                                     uint64_t position)
{
    const uint8_t *line = ring->bytes + ring_offset(ring, position + 1024);
#if defined(__x86_64__)
    __asm__("prefetchw (%0); prefetchw 64(%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
    __builtin_prefetch(line + 64, 1);
#endif
}

/* In all that follows, `length` is at most the ring's size. */
static inline struct slice ring_slice(const struct ring *ring, uint64_t position, size_t length)
{
    uint64_t offset = ring_offset(ring, position);
    size_t first = length <= ring->size - offset ? length : ring->size - offset;
    return (struct slice){{ring->bytes + offset, ring->bytes}, {first, length - first}};
}

/* The copy is not pinned, so that a walk over checked records loads only the fields it uses. */
static inline void ring_read(const struct ring *ring, uint64_t position, void *target,
                             size_t length)
{
    uint64_t offset = ring_offset(ring, position);
    size_t room = ring->size - offset;
    if (length <= room) {
        memcpy(target, ring->bytes + offset, length);
        return;
    }
    memcpy(target, ring->bytes + offset, room);
    memcpy((uint8_t *)target + room, ring->bytes, length - room);
}

static inline void ring_write(const struct ring *ring, uint64_t position, const void *source,
                              size_t length)
{
    uint64_t offset = ring_offset(ring, position);
    size_t room = ring->size - offset;
    if (length <= room) {
        memcpy(ring->bytes + offset, source, length);
        return;
    }
    memcpy(ring->bytes + offset, source, room);
    memcpy(ring->bytes, (const uint8_t *)source + room, length - room);
}

static inline void ring_write_slice(const struct ring *ring, uint64_t position, struct slice slice)
{
    if (slice.length[0] > 0)
        ring_write(ring, position, slice.part[0], slice.length[0]);
    if (slice.length[1] > 0)
        ring_write(ring, position + slice.length[0], slice.part[1], slice.length[1]);
}

static inline void ring_zero(const struct ring *ring, uint64_t position, size_t length)
{
    struct slice slice = ring_slice(ring, position, length);
    memset(ring->bytes + ring_offset(ring, position), 0, slice.length[0]);
    memset(ring->bytes, 0, slice.length[1]);
}

#endif
