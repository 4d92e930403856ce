#include "kv/events.h"

static struct version ***chunk_of(const struct events *events, uint64_t index)
{
    return &events->chunks[index / EVENTS_PER_CHUNK & (events->capacity - 1)];
}

static void grow(struct events *events)
{
    struct events grown = *events;
    grown.capacity = max_u64(2 * events->capacity, 2);
    grown.chunks = or_abort(calloc(grown.capacity, sizeof *grown.chunks));
    for (uint64_t i = 0; i < events->capacity; i++) {
        uint64_t index = events->first + i * EVENTS_PER_CHUNK;
        *chunk_of(&grown, index) = *chunk_of(events, index);
    }
    free(events->chunks);
    *events = grown;
}

void kv_events_push(struct events *events, struct version *version)
{
    if (events->end % EVENTS_PER_CHUNK == 0) {
        if (events->end / EVENTS_PER_CHUNK - events->first / EVENTS_PER_CHUNK == events->capacity)
            grow(events);
        *chunk_of(events, events->end) =
            or_abort(malloc(sizeof(struct version *[EVENTS_PER_CHUNK])));
    }
    (*chunk_of(events, events->end))[events->end % EVENTS_PER_CHUNK] = version;
    events->end++;
}

void kv_events_pop(struct events *events)
{
    if (++events->first % EVENTS_PER_CHUNK == 0)
        free(*chunk_of(events, events->first - 1));
}

uint64_t kv_events_find(const struct events *events, int64_t revision)
{
    uint64_t low = events->first;
    uint64_t high = events->end;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (kv_event(events, middle)->revision < revision)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool kv_events_free(struct events *events, uint64_t *budget)
{
    events->first -= events->first % EVENTS_PER_CHUNK;
    for (; events->first < events->end; events->first += EVENTS_PER_CHUNK) {
        if (*budget == 0)
            return false;
        free(*chunk_of(events, events->first));
        spend(budget, 0);
    }
    free(events->chunks);
    *events = (struct events){0};
    return true;
}
