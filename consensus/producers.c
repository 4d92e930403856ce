#include "consensus/producers.h"

#include <stdlib.h>

#include "common/invariant.h"

bool producers_open(struct producers *producers, uint32_t capacity, uint64_t seed)
{
    uint32_t run_capacity = RUNS_PER_PRODUCER * capacity;
    assert(capacity > 0 && (capacity & (capacity - 1)) == 0);
    *producers = (struct producers){
        .table = calloc(capacity + 1, sizeof *producers->table),
        .runs = calloc(run_capacity + 1, sizeof *producers->runs),
        .buckets = calloc(capacity, sizeof *producers->buckets),
        .producer_slots.capacity = capacity,
        .run_slots.capacity = run_capacity,
        .seed = seed,
    };
    return producers->table != NULL && producers->runs != NULL && producers->buckets != NULL;
}

void producers_close(struct producers *producers)
{
    free(producers->table);
    free(producers->runs);
    free(producers->buckets);
    *producers = (struct producers){0};
}

void producers_restart(struct producers *producers, uint64_t horizon)
{
    uint32_t capacity = producers->producer_slots.capacity;
    memset(producers->buckets, 0, capacity * sizeof *producers->buckets);
    producers->producer_slots = (struct slots){.capacity = capacity};
    producers->run_slots = (struct slots){.capacity = producers->run_slots.capacity};
    producers->idlest = producers->busiest = producers->thinned = 0;
    producers->horizon = horizon;
}

static bool is_full(const struct slots *slots)
{
    return slots->first_free == 0 && slots->touched == slots->capacity;
}

static bool is_named(const struct producer *producer, uint64_t id, bool opaque)
{
    return producer->id == id && producer->opaque == opaque;
}

/* The link that holds the producer's slot, or the zero at the end of its bucket. */
static uint32_t *link_to(const struct producers *producers, uint64_t id, bool opaque)
{
    uint64_t hash = checksum_of(&id, sizeof id, producers->seed);
    uint32_t *link = &producers->buckets[hash & (producers->producer_slots.capacity - 1)];
    while (*link != 0 && !is_named(&producers->table[*link], id, opaque))
        link = &producers->table[*link].next_in_bucket;
    return link;
}

static uint32_t find(const struct producers *producers, uint64_t id, bool opaque)
{
    return producers->busiest != 0 && is_named(&producers->table[producers->busiest], id, opaque)
               ? producers->busiest
               : *link_to(producers, id, opaque);
}

static void leave_order(struct producers *producers, const struct producer *producer)
{
    struct producer *table = producers->table;
    if (producer == &table[producers->thinned])
        producers->thinned = producer->busier;
    *(producer->idler != 0 ? &table[producer->idler].busier : &producers->idlest) =
        producer->busier;
    *(producer->busier != 0 ? &table[producer->busier].idler : &producers->busiest) =
        producer->idler;
}

static void become_busiest(struct producers *producers, uint32_t slot)
{
    struct producer *table = producers->table;
    table[slot].idler = producers->busiest;
    table[slot].busier = 0;
    *(producers->busiest != 0 ? &table[producers->busiest].busier : &producers->idlest) = slot;
    producers->busiest = slot;
}

static void drop_run(struct producers *producers, struct producer *producer, uint32_t slot)
{
    struct run *runs = producers->runs;
    struct run *run = &runs[slot];
    *(run->older != 0 ? &runs[run->older].newer : &producer->oldest_run) = run->newer;
    *(run->newer != 0 ? &runs[run->newer].older : &producer->newest_run) = run->older;
    producer->run_count--;
    if (producer->found_run == slot)
        producer->found_run = 0;
    run->newer = producers->run_slots.first_free;
    producers->run_slots.first_free = slot;
}

static void drop_producer(struct producers *producers, uint32_t slot)
{
    struct producer *producer = &producers->table[slot];
    while (producer->oldest_run != 0)
        drop_run(producers, producer, producer->oldest_run);
    leave_order(producers, producer);
    *link_to(producers, producer->id, producer->opaque) = producer->next_in_bucket;
    producer->next_in_bucket = producers->producer_slots.first_free;
    producers->producer_slots.first_free = slot;
}

static void forget_idlest(struct producers *producers)
{
    const struct producer *idlest = &producers->table[producers->idlest];
    if (!idlest->opaque)
        producers->horizon = max_u64(producers->horizon, idlest->last_index);
    drop_producer(producers, producers->idlest);
}

struct producer *producers_admit(struct producers *producers, uint64_t id, bool opaque)
{
    uint32_t slot = find(producers, id, opaque);
    if (slot != 0) {
        if (slot != producers->busiest) {
            leave_order(producers, &producers->table[slot]);
            become_busiest(producers, slot);
        }
        return &producers->table[slot];
    }
    struct slots *slots = &producers->producer_slots;
    if (is_full(slots))
        forget_idlest(producers);
    slot = slots->first_free != 0 ? slots->first_free : ++slots->touched;
    if (slot == slots->first_free)
        slots->first_free = producers->table[slot].next_in_bucket;
    producers->table[slot] = (struct producer){.id = id, .opaque = opaque};
    *link_to(producers, id, opaque) = slot;
    become_busiest(producers, slot);
    return &producers->table[slot];
}

/* Frees the oldest run of the idlest producer with more than its share, or else of the busiest. */
static void thin_out(struct producers *producers)
{
    uint32_t slot = producers->thinned != 0 ? producers->thinned : producers->idlest;
    while (slot != producers->busiest && producers->table[slot].run_count <= RUNS_PER_PRODUCER)
        slot = producers->table[slot].busier;
    producers->thinned = slot;
    struct producer *producer = &producers->table[slot];
    const struct run *run = &producers->runs[producer->oldest_run];
    producer->lost_index = run->index + run->count - 1;
    drop_run(producers, producer, producer->oldest_run);
}

void producers_add_run(struct producers *producers, struct run run)
{
    struct slots *slots = &producers->run_slots;
    struct producer *producer = &producers->table[producers->busiest];
    if (is_full(slots))
        thin_out(producers);
    uint32_t taken = slots->first_free != 0 ? slots->first_free : ++slots->touched;
    if (taken == slots->first_free)
        slots->first_free = producers->runs[taken].newer;
    run.older = producer->newest_run;
    run.newer = 0;
    producers->runs[taken] = run;
    *(run.older != 0 ? &producers->runs[run.older].newer : &producer->oldest_run) = taken;
    producer->newest_run = taken;
    producer->run_count++;
    producer->last_index = run.index + run.count - 1;
}

static uint64_t last_of(const struct run *run)
{
    return run->sequence + run->count - 1;
}

/* A producer never asks again about an append for which it has had its answer. */
static void drop_settled_runs(struct producers *producers, struct producer *producer,
                              const struct record *record)
{
    if (producer->opaque) {
        while (producer->run_count >= OPAQUE_ID_WINDOW)
            drop_run(producers, producer, producer->oldest_run);
        return;
    }
    uint64_t window = (uint64_t)1 << ((record->flags & RECORD_WINDOW) >> RECORD_WINDOW_SHIFT);
    while (producer->oldest_run != 0) {
        uint64_t last = last_of(&producers->runs[producer->oldest_run]);
        if (record->sequence - last < window)
            return;
        producer->settled_sequence = last;
        drop_run(producers, producer, producer->oldest_run);
    }
}

void producers_apply(struct producers *producers, const struct record *record, uint64_t index)
{
    if (record->producer == 0)
        return;
    struct producer *producer =
        producers_admit(producers, record->producer, (record->flags & RECORD_OPAQUE_ID) != 0);
    struct run *run = &producers->runs[producer->newest_run];
    if (producer->newest_run != 0 && !producer->opaque && run->count < UINT32_MAX &&
        run->sequence + run->count == record->sequence && run->index + run->count == index) {
        run->count++;
        producer->last_index = index;
        return;
    }
    drop_settled_runs(producers, producer, record);
    producers_add_run(producers,
                      (struct run){.sequence = record->sequence, .index = index, .count = 1});
}

static void cut_producer(struct producers *producers, uint32_t slot, uint64_t index)
{
    struct producer *producer = &producers->table[slot];
    while (producer->newest_run != 0 && producers->runs[producer->newest_run].index > index)
        drop_run(producers, producer, producer->newest_run);
    producer->last_index = index;
    if (producer->newest_run != 0) {
        struct run *run = &producers->runs[producer->newest_run];
        run->count = (uint32_t)min_u64(run->count, index - run->index + 1);
    } else if (producer->settled_sequence == 0 || producer->lost_index != 0) {
        /* Its last entry in the log is now none, or one that was lost for lack of room. */
        if (!producer->opaque)
            producers->horizon = max_u64(producers->horizon, min_u64(producer->lost_index, index));
        drop_producer(producers, slot);
    }
}

void producers_cut(struct producers *producers, uint64_t index)
{
    producers->horizon = min_u64(producers->horizon, index);
    for (uint32_t next = producers->idlest; next != 0;) {
        uint32_t slot = next;
        next = producers->table[slot].busier;
        if (producers->table[slot].last_index > index)
            cut_producer(producers, slot, index);
    }
}

static bool look_up(struct producers *producers, struct producer *producer, uint64_t sequence,
                    uint64_t *index)
{
    const struct run *runs = producers->runs;
    bool onward = !producer->opaque && producer->found_run != 0 &&
                  runs[producer->found_run].sequence <= sequence;
    for (uint32_t at = onward ? producer->found_run : producer->newest_run; at != 0;
         at = onward ? runs[at].newer : runs[at].older) {
        producers->steps++;
        if (sequence - runs[at].sequence < runs[at].count) {
            *index = runs[at].index + (sequence - runs[at].sequence);
            producer->found_run = at;
            return true;
        }
    }
    return false;
}

static enum novelty judge_stranger(const struct producers *producers, const struct claim *claim)
{
    if (claim->unanswered > 0)
        return CLAIM_OUT_OF_ORDER;
    return claim->since >= producers->horizon ? CLAIM_NEW : CLAIM_FORGOTTEN;
}

enum novelty producers_judge(struct producers *producers, const struct claim *claim,
                             uint64_t *index)
{
    if (claim->producer == 0)
        return CLAIM_NEW;
    uint32_t slot = find(producers, claim->producer, claim->opaque);
    struct producer *producer = &producers->table[slot];
    if (claim->opaque)
        return slot != 0 && look_up(producers, producer, claim->sequence, index) ? CLAIM_REPEATED
                                                                                 : CLAIM_NEW;
    if (slot == 0)
        return judge_stranger(producers, claim);
    uint64_t last = producer->newest_run != 0 ? last_of(&producers->runs[producer->newest_run])
                                              : producer->settled_sequence;
    if (claim->sequence > last)
        return claim->unanswered == 0 || claim->sequence - 1 == last ? CLAIM_NEW
                                                                     : CLAIM_OUT_OF_ORDER;
    return look_up(producers, producer, claim->sequence, index) ? CLAIM_REPEATED : CLAIM_FORGOTTEN;
}

uint16_t claim_record_flags(const struct claim *claim)
{
    if (claim->opaque)
        return RECORD_OPAQUE_ID;
    unsigned bits = claim->unanswered == 0 ? 0 : 32 - (unsigned)__builtin_clz(claim->unanswered);
    return (uint16_t)min_u64((uint64_t)bits << RECORD_WINDOW_SHIFT, RECORD_WINDOW);
}
