/* Versions in the order in which they were written. An event keeps its index while it is kept. */
#ifndef BATON_KV_EVENTS_H
#define BATON_KV_EVENTS_H

#include "kv/keys.h"

#define EVENTS_PER_CHUNK 1024

struct events {
    struct version ***chunks; /* a ring, so that growing moves no event */
    uint64_t capacity;        /* of chunks: zero or a power of two */
    uint64_t first;
    uint64_t end;
};

static inline struct version *kv_event(const struct events *events, uint64_t index)
{
    uint64_t chunk = index / EVENTS_PER_CHUNK & (events->capacity - 1);
    return events->chunks[chunk][index % EVENTS_PER_CHUNK];
}

void kv_events_push(struct events *events, struct version *version);
void kv_events_pop(struct events *events);

/* The index of the first event of that revision or a later one, or the end. */
uint64_t kv_events_find(const struct events *events, int64_t revision);

/* Leaves the versions alone. True once done. */
bool kv_events_free(struct events *events, uint64_t *budget);

#endif
