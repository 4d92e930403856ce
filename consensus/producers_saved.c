/* The table of producers as it is stored, which spares start-up a scan of the whole log. */
#include <stdlib.h>

#include "consensus/producers.h"

/* Followed by that many producers, idlest first, each with its runs, oldest first. */
struct saved_table {
    uint32_t version;
    uint32_t producer_count;
    struct log_point commit;
    uint64_t horizon;
};

struct saved_producer {
    uint64_t id;
    uint64_t last_index;
    uint64_t settled_sequence;
    uint64_t lost_index;
    uint32_t run_count;
    uint32_t opaque;
};

struct saved_run {
    uint64_t sequence;
    uint64_t index;
    uint64_t count;
};

_Static_assert(sizeof(struct saved_table) == 40 && sizeof(struct saved_producer) == 40 &&
                   sizeof(struct saved_run) == 24,
               "these are stored formats");

static uint8_t *put(uint8_t *at, const void *layout, size_t size)
{
    memcpy(at, layout, size);
    return at + size;
}

static uint8_t *put_producer(uint8_t *at, const struct producers *producers,
                             const struct producer *producer)
{
    struct saved_producer saved = {
        producer->id,         producer->last_index, producer->settled_sequence,
        producer->lost_index, producer->run_count,  producer->opaque};
    at = put(at, &saved, sizeof saved);
    for (uint32_t slot = producer->oldest_run; slot != 0; slot = producers->runs[slot].newer) {
        const struct run *run = &producers->runs[slot];
        at = put(at, &(struct saved_run){run->sequence, run->index, run->count},
                 sizeof(struct saved_run));
    }
    return at;
}

void *producers_encode(const struct producers *producers, struct log_point commit, size_t *length)
{
    struct saved_table head = {PRODUCERS_VERSION, 0, commit, producers->horizon};
    uint8_t *bytes =
        malloc(sizeof head + producers->producer_slots.touched * sizeof(struct saved_producer) +
               producers->run_slots.touched * sizeof(struct saved_run));
    if (bytes == NULL)
        return NULL;
    uint8_t *at = bytes + sizeof head;
    for (uint32_t slot = producers->idlest; slot != 0; slot = producers->table[slot].busier) {
        at = put_producer(at, producers, &producers->table[slot]);
        head.producer_count++;
    }
    put(bytes, &head, sizeof head);
    *length = (size_t)(at - bytes);
    return bytes;
}

struct source {
    const uint8_t *bytes;
    size_t length;
};

static bool take(struct source *source, void *layout, size_t size)
{
    if (source->length < size)
        return false;
    memcpy(layout, source->bytes, size);
    source->bytes += size;
    source->length -= size;
    return true;
}

static bool take_producer(struct producers *producers, struct source *source)
{
    struct saved_producer saved;
    if (!take(source, &saved, sizeof saved))
        return false;
    struct producer *producer = producers_admit(producers, saved.id, saved.opaque != 0);
    if (producer->run_count > 0)
        return false;
    producer->lost_index = saved.lost_index;
    producer->settled_sequence = saved.settled_sequence;
    for (uint32_t i = 0; i < saved.run_count; i++) {
        struct saved_run run;
        if (!take(source, &run, sizeof run) || run.count == 0 || run.count > UINT32_MAX)
            return false;
        producers_add_run(producers, (struct run){.sequence = run.sequence,
                                                  .index = run.index,
                                                  .count = (uint32_t)run.count});
    }
    producer->last_index = saved.last_index;
    return true;
}

bool producers_decode(struct producers *producers, struct log_point *commit, const void *bytes,
                      size_t length)
{
    struct source source = {bytes, length};
    struct saved_table head = {0};
    bool whole = take(&source, &head, sizeof head) && head.version == PRODUCERS_VERSION;
    producers_restart(producers, head.horizon);
    for (uint32_t i = 0; whole && i < head.producer_count; i++)
        whole = take_producer(producers, &source);
    if (!whole || source.length > 0) {
        producers_restart(producers, 0);
        return false;
    }
    /* What lay beyond the commit may have been cut since. */
    producers_cut(producers, head.commit.index);
    *commit = head.commit;
    return true;
}
