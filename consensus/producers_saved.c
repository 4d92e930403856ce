/* The table of producers as it is stored, backed up, and handed to a member that lacks it. */
#include <stdlib.h>

#include "consensus/producers.h"

#include "common/base/mutation.h"

/* Followed by a saved_origin, then that many producers, idlest first, each with its runs. */
struct saved_table {
    uint32_t version;
    uint32_t producer_count;
    struct log_point commit;
    uint64_t horizon;
};

/* Version 1 lacks this. */
struct saved_origin {
    uint64_t opaque_horizon;
    struct table_origin origin;
};

struct saved_producer {
    uint64_t id;
    uint64_t last_index;
    uint64_t settled_sequence;
    uint64_t lost_index;
    uint32_t run_count;
    uint8_t opaque;
    uint8_t owner;
    uint16_t zero;
};

/* Oldest first. Only version 1 has the last field: a full table must fit a backup's first reply. */
struct saved_run {
    uint64_t sequence;
    uint64_t index;
    uint32_t count;
    uint32_t zero;
};

#define SAVED_RUN_BYTES offsetof(struct saved_run, zero)
#define VERSION_1_WINDOW 256

_Static_assert(sizeof(struct saved_table) == 40 && sizeof(struct saved_origin) == 24 &&
                   sizeof(struct saved_producer) == 40 && sizeof(struct saved_run) == 24,
               "these are stored formats");

static uint8_t *put(uint8_t *at, const void *layout, size_t size)
{
    memcpy(at, layout, size);
    return at + size;
}

static uint8_t *put_producer(uint8_t *at, const struct producers_table *table,
                             const struct producer *producer)
{
    struct saved_producer saved = {producer->id,
                                   producer->last_index,
                                   producer->settled_sequence,
                                   producer->lost_index,
                                   producer->run_count,
                                   producer->opaque,
                                   producer->owner,
                                   0};
    at = put(at, &saved, sizeof saved);
    for (uint32_t slot = producer->oldest_run; slot != 0; slot = table->runs[slot].newer) {
        const struct run *run = &table->runs[slot];
        at =
            put(at, &(struct saved_run){run->sequence, run->index, run->count, 0}, SAVED_RUN_BYTES);
    }
    return at;
}

void *table_encode(const struct producers_table *table, struct table_origin origin,
                   struct log_point at, size_t *length)
{
    struct saved_table head = {PRODUCERS_VERSION, 0, at, table->horizon[false]};
    struct saved_origin rest = {table->horizon[true], origin};
    uint8_t *bytes = malloc(sizeof head + sizeof rest +
                            table->producer_slots.touched * sizeof(struct saved_producer) +
                            table->run_slots.touched * SAVED_RUN_BYTES);
    if (bytes == NULL)
        return NULL;
    uint8_t *next = put(bytes + sizeof head, &rest, sizeof rest);
    for (uint32_t slot = table->idlest; slot != 0; slot = table->producers[slot].busier) {
        next = put_producer(next, table, &table->producers[slot]);
        head.producer_count++;
    }
    put(bytes, &head, sizeof head);
    *length = (size_t)(next - bytes);
    return bytes;
}

void *producers_encode(struct producers *producers, struct log_point commit, size_t *length)
{
    return producers_settle(producers, commit.index)
               ? table_encode(&producers->settled, producers->origin, commit, length)
               : NULL;
}

struct source {
    const uint8_t *bytes;
    size_t length;
    struct saved_table head;
    struct saved_origin rest;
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

/* Version 1 was saved as it stood at the log's tail, which may have been cut since. */
static bool take_run(struct producers_table *table, struct source *source, bool opaque)
{
    struct saved_run run = {0};
    uint64_t commit = source->head.commit.index;
    if (!take(source, &run, source->head.version == 1 ? sizeof run : SAVED_RUN_BYTES) ||
        run.index == 0 || run.count == 0 || run.zero != 0 || (opaque && run.count > 1))
        return false;
    if (run.index <= commit)
        table_add_run(table, run.sequence, run.index,
                      (uint32_t)min_u64(run.count, commit - run.index + 1));
    return true;
}

/* Version 1 kept no note of the opaque ids that it lost. */
static void assume_the_worst(struct producers_table *table, struct producer *producer,
                             const struct saved_producer *saved, uint64_t commit)
{
    if (saved->run_count >= VERSION_1_WINDOW)
        producer->lost_index =
            producer->oldest_run != 0 ? table->runs[producer->oldest_run].index - 1 : commit;
    producer->lost_index = max_u64(producer->lost_index, table->horizon[true]);
}

static bool take_producer(struct producers_table *table, struct source *source)
{
    struct saved_producer saved;
    uint64_t commit = source->head.commit.index;
    if (!take(source, &saved, sizeof saved) || saved.zero != 0 ||
        table_find(table, saved.id, saved.opaque != 0))
        return false;
    /* A full table of version 1 may have forgotten opaque producers that were idler than this. */
    if (source->head.version == 1 && table->idlest == 0 &&
        source->head.producer_count >= table->producer_slots.capacity)
        table->horizon[true] = max_u64(table->horizon[true], min_u64(saved.last_index, commit));
    struct producer *producer = table_admit(table, saved.id, saved.opaque != 0, saved.owner);
    producer->last_index = min_u64(saved.last_index, commit);
    producer->lost_index = min_u64(saved.lost_index, commit);
    producer->settled_sequence = saved.settled_sequence;
    for (uint32_t i = 0; i < saved.run_count; i++) {
        if (!take_run(table, source, producer->opaque))
            return false;
    }
    if (source->head.version == 1 && producer->opaque)
        assume_the_worst(table, producer, &saved, commit);
    /* Its last entry in the log is now none, or one that was lost for lack of room. */
    if (producer->run_count == 0 && (producer->settled_sequence == 0 || producer->lost_index != 0))
        table_forget(table, table->busiest, producer->lost_index);
    return true;
}

/* Members' tables of version 1 may differ, so each is an origin of its own. */
static bool take_head(struct source *source)
{
    struct saved_table *head = &source->head;
    if (!take(source, head, sizeof *head))
        return false;
    head->horizon = min_u64(head->horizon, head->commit.index);
    if (head->version != 1)
        return head->version == PRODUCERS_VERSION &&
               take(source, &source->rest, sizeof source->rest) && source->rest.origin.partial <= 1;
    /* The one that knows furthest back is the best. */
    uint64_t checksum = checksum_of(source->bytes, source->length, head->commit.chain);
    uint64_t start = OLD_TABLE_ORIGIN | head->horizon << 16 | (uint16_t)checksum;
    source->rest = (struct saved_origin){head->horizon, {start, false}};
    return true;
}

static bool take_table(struct producers_table *table, struct source *source)
{
    bool whole = take_head(source);
    table_restart(table, source->head.horizon);
    table->horizon[true] = source->rest.opaque_horizon;
    for (uint32_t i = 0; whole && i < source->head.producer_count; i++)
        whole = take_producer(table, source);
    return whole && source->length == 0;
}

/* The table was decoded into `tail`, which can be made anew should that fail. */
static void go_on_from_tail(struct producers *producers, const struct source *source)
{
    table_copy(&producers->settled, &producers->tail);
    producers->settled_index = source->head.commit.index;
    producers->opaque_index = max_u64(producers->opaque_index, producers->settled_index);
    producers->origin = source->rest.origin;
}

bool producers_decode(struct producers *producers, struct log_point *commit, const void *bytes,
                      size_t length)
{
    struct source source = {.bytes = bytes, .length = length};
    if (!take_table(&producers->tail, &source)) {
        producers_restart(producers, 0);
        return false;
    }
    producers->journal_count = 0;
    go_on_from_tail(producers, &source);
    *commit = source.head.commit;
    return true;
}

bool producers_adopt(struct producers *producers, uint64_t index, const void *bytes, size_t length)
{
    struct source source = {.bytes = bytes, .length = length};
    if (!producers_settle(producers, index))
        return false;
    bool whole = take_table(&producers->tail, &source) && source.head.commit.index == index;
    if (whole)
        go_on_from_tail(producers, &source);
    if (!MUTATED("fetched-table-skips-journal"))
        producers_rebuild(producers);
    return whole;
}
