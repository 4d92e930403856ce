/*
 * A lock-free byte queue with one producer and one consumer, who may be different processes.
 *
 * Each end keeps its own position privately and only publishes it, so a hostile other end can
 * garble the contents but never steer an access out of bounds.
 */
#ifndef BATON_COMMON_BASE_QUEUE_H
#define BATON_COMMON_BASE_QUEUE_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "common/base/bounds.h"
#include "common/base/ring.h"

/* The shared part. The counters are two cache lines apart, since processors fetch in pairs. */
struct queue_counters {
    alignas(128) _Atomic uint64_t produced;
    alignas(128) _Atomic uint64_t consumed;
};

/* One end's private view. A new queue has zeroed counters and a zero position. */
struct queue {
    struct ring ring;
    struct queue_counters *counters;
    uint64_t position;      /* next byte to write (producer) or to read (consumer) */
    uint64_t seen_consumed; /* producer only: saves touching the consumer's cache line */
};

static inline struct queue queue_end(struct queue_counters *counters, void *bytes, uint64_t size)
{
    return (struct queue){.ring = {bytes, size}, .counters = counters};
}

/* Producer. The acquire orders the consumer's reads before we reuse their bytes. */
static inline bool queue_has_room(struct queue *queue, uint64_t length)
{
    if (length > queue->ring.size)
        return false;
    if (queue->position - queue->seen_consumed <= queue->ring.size - length)
        return true;
    queue->seen_consumed = atomic_load_explicit(&queue->counters->consumed, memory_order_acquire);
    return queue->position - queue->seen_consumed <= queue->ring.size - length;
}

/* Producer: adds bytes, and skips to a multiple of eight. They show at queue_publish(). */
static inline void queue_put_slice(struct queue *queue, struct slice slice)
{
    ring_write_slice(&queue->ring, queue->position, slice);
    queue->position += align8(slice_length(slice));
}

static inline void queue_put(struct queue *queue, const void *bytes, size_t length)
{
    queue_put_slice(queue, slice_of(bytes, length));
}

static inline void queue_publish(struct queue *queue)
{
    atomic_store_explicit(&queue->counters->produced, queue->position, memory_order_release);
}

/* Consumer: bytes that wait. More than the ring's size means that the producer is broken. */
static inline uint64_t queue_waiting(const struct queue *queue)
{
    return atomic_load_explicit(&queue->counters->produced, memory_order_acquire) - queue->position;
}

/*
 * Consumer: starts to fetch the bytes `ahead` of its position, so that two cache misses overlap.
 * Unless this is inlined early, gcc sees no effect in it and drops the call.
 */
__attribute__((always_inline)) static inline void queue_prefetch(const struct queue *queue,
                                                                 uint64_t ahead)
{
    __builtin_prefetch(queue->ring.bytes + ring_offset(&queue->ring, queue->position + ahead));
}

/* Consumer: gives back everything before its position. */
static inline void queue_release(struct queue *queue)
{
    atomic_store_explicit(&queue->counters->consumed, queue->position, memory_order_release);
}

#endif
