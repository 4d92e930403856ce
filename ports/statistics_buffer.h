/*
 * A triple buffer, for the latest statistics of the protocol thread. Of three slots, it and the
 * main thread each own one, and swap it for the spare: neither waits, retries or sees one half
 * written.
 */
#ifndef BATON_PORTS_STATISTICS_BUFFER_H
#define BATON_PORTS_STATISTICS_BUFFER_H

#include <stdatomic.h>

#include "member/statistics.h"

#define STATISTICS_FRESH 4U /* beside the spare's number: the reader has not had it */

struct statistics_buffer {
    struct statistics slots[3];
    unsigned writing;
    unsigned reading;
    atomic_uint spare;
};

/* The buffer must be all zeros. */
static inline void statistics_buffer_init(struct statistics_buffer *buffer)
{
    buffer->reading = 1;
    atomic_init(&buffer->spare, 2);
}

static inline struct statistics *statistics_buffer_draft(struct statistics_buffer *buffer)
{
    return &buffer->slots[buffer->writing];
}

static inline void statistics_buffer_publish(struct statistics_buffer *buffer)
{
    buffer->writing =
        atomic_exchange(&buffer->spare, buffer->writing | STATISTICS_FRESH) & ~STATISTICS_FRESH;
}

/* Good until the next call. */
static inline const struct statistics *statistics_buffer_read(struct statistics_buffer *buffer)
{
    if ((atomic_load(&buffer->spare) & STATISTICS_FRESH) != 0)
        buffer->reading = atomic_exchange(&buffer->spare, buffer->reading) & ~STATISTICS_FRESH;
    return &buffer->slots[buffer->reading];
}

#endif
