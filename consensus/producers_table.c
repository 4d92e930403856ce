#include "consensus/producers_table.h"

#include <stdlib.h>

#include "common/base/invariant.h"
#include "common/base/mutation.h"
#include "consensus/producers_shares.h"

#define ID_BUCKETS_PER_PRODUCER 8

static size_t id_bucket_count(const struct producers_table *table)
{
    return (size_t)ID_BUCKETS_PER_PRODUCER * table->producer_slots.capacity;
}

static uint32_t most_surplus(const struct producers_table *table)
{
    return SPARE_RUNS_PER_PRODUCER * table->producer_slots.capacity;
}

static void clear_shares(struct producers_table *table)
{
    table->shares[ROOM_SLOTS] = (struct share){.half = table->producer_slots.capacity / 2};
    table->shares[ROOM_RUNS] = (struct share){.half = table->run_slots.capacity / 2};
    table->shares[ROOM_SURPLUS] = (struct share){.half = most_surplus(table) / 2};
}

bool table_open(struct producers_table *table, uint32_t capacity, uint64_t seed)
{
    uint32_t run_capacity = (RUNS_PER_PRODUCER + SPARE_RUNS_PER_PRODUCER) * capacity;
    assert(capacity > 0 && (capacity & (capacity - 1)) == 0);
    *table = (struct producers_table){
        .producers = calloc(capacity + 1, sizeof *table->producers),
        .runs = calloc(run_capacity + 1, sizeof *table->runs),
        .producer_buckets = calloc(capacity, sizeof *table->producer_buckets),
        .producer_slots.capacity = capacity,
        .run_slots.capacity = run_capacity,
        .seed = seed,
    };
    clear_shares(table);
    table->id_buckets = calloc(id_bucket_count(table), sizeof *table->id_buckets);
    return table->producers != NULL && table->runs != NULL && table->producer_buckets != NULL &&
           table->id_buckets != NULL;
}

void table_close(struct producers_table *table)
{
    free(table->producers);
    free(table->runs);
    free(table->producer_buckets);
    free(table->id_buckets);
    *table = (struct producers_table){0};
}

void table_restart(struct producers_table *table, uint64_t horizon)
{
    uint32_t capacity = table->producer_slots.capacity;
    if (table->producer_slots.touched > 0) {
        memset(table->producer_buckets, 0, capacity * sizeof *table->producer_buckets);
        memset(table->id_buckets, 0, id_bucket_count(table) * sizeof *table->id_buckets);
    }
    table->producer_slots = (struct slots){.capacity = capacity};
    table->run_slots = (struct slots){.capacity = table->run_slots.capacity};
    table->idlest = table->busiest = table->surplus = 0;
    clear_shares(table);
    table->horizon[false] = table->horizon[true] = horizon;
}

void table_copy(struct producers_table *to, const struct producers_table *from)
{
    struct producers_table own = *to;
    *to = *from;
    to->producers = memcpy(own.producers, from->producers,
                           (from->producer_slots.touched + 1) * sizeof *from->producers);
    to->runs = memcpy(own.runs, from->runs, (from->run_slots.touched + 1) * sizeof *from->runs);
    to->producer_buckets = memcpy(own.producer_buckets, from->producer_buckets,
                                  from->producer_slots.capacity * sizeof *from->producer_buckets);
    to->id_buckets =
        memcpy(own.id_buckets, from->id_buckets, id_bucket_count(from) * sizeof *from->id_buckets);
}

/* Cheaper than a checksum, which would show on the path of an append. */
static uint64_t hash(const struct producers_table *table, uint64_t key)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    uint64_t mixed = (key ^ table->seed) * golden_ratio;
    return (mixed ^ mixed >> 32) * golden_ratio >> 32;
}

static bool is_named(const struct producer *producer, uint64_t id, bool opaque)
{
    return producer->id == id && producer->opaque == opaque;
}

/* The link that holds the producer's slot, or the zero at the end of its bucket. */
static uint32_t *link_to(const struct producers_table *table, uint64_t id, bool opaque)
{
    uint32_t *link =
        &table->producer_buckets[hash(table, id) & (table->producer_slots.capacity - 1)];
    while (*link != 0 && !is_named(&table->producers[*link], id, opaque))
        link = &table->producers[*link].next_in_bucket;
    return link;
}

static uint32_t *bucket_of_id(const struct producers_table *table, const struct producer *producer,
                              uint64_t id)
{
    return &table->id_buckets[hash(table, id + producer->id * (table->seed | 1)) &
                              (id_bucket_count(table) - 1)];
}

static uint32_t find(const struct producers_table *table, uint64_t id, bool opaque)
{
    return table->busiest != 0 && is_named(&table->producers[table->busiest], id, opaque)
               ? table->busiest
               : *link_to(table, id, opaque);
}

struct producer *table_find(struct producers_table *table, uint64_t id, bool opaque)
{
    table->found = find(table, id, opaque);
    return table->found != 0 ? &table->producers[table->found] : NULL;
}

static inline void leave_order(struct producers_table *table, uint32_t slot)
{
    struct producer *producers = table->producers;
    const struct producer *producer = &producers[slot];
    if (producer->has_cursor)
        shares_move_cursors(table, slot);
    *(producer->idler != 0 ? &producers[producer->idler].busier : &table->idlest) =
        producer->busier;
    *(producer->busier != 0 ? &producers[producer->busier].idler : &table->busiest) =
        producer->idler;
}

static inline void become_busiest(struct producers_table *table, uint32_t slot)
{
    struct producer *producers = table->producers;
    producers[slot].idler = table->busiest;
    producers[slot].busier = 0;
    *(table->busiest != 0 ? &producers[table->busiest].busier : &table->idlest) = slot;
    table->busiest = slot;
}

static inline void move_to_front(struct producers_table *table, uint32_t slot)
{
    if (slot != table->busiest) {
        leave_order(table, slot);
        become_busiest(table, slot);
    }
}

static void drop_oldest_id(struct producers_table *table, const struct producer *producer)
{
    const struct run *run = &table->runs[producer->oldest_run];
    uint32_t *link = bucket_of_id(table, producer, run->sequence);
    while (*link != producer->oldest_run)
        link = &table->runs[*link].next_in_bucket;
    *link = run->next_in_bucket;
    if (table_surplus(table, producer) > 0) {
        table->surplus--;
        share_return(&table->shares[ROOM_SURPLUS], producer->owner, 1);
    }
}

static inline void drop_oldest_run(struct producers_table *table, struct producer *producer)
{
    uint32_t slot = producer->oldest_run;
    struct run *run = &table->runs[slot];
    if (producer->opaque)
        drop_oldest_id(table, producer);
    producer->oldest_run = run->newer;
    *(run->newer != 0 ? &table->runs[run->newer].older : &producer->newest_run) = 0;
    producer->run_count--;
    share_return(&table->shares[ROOM_RUNS], producer->owner, 1);
    if (producer->found_run == slot)
        producer->found_run = 0;
    run->newer = table->run_slots.first_free;
    table->run_slots.first_free = slot;
}

void table_forget(struct producers_table *table, uint32_t slot, uint64_t last_index)
{
    struct producer *producer = &table->producers[slot];
    uint64_t *horizon = &table->horizon[producer->opaque];
    /* A hog's go out of turn, so one that is forgotten later can be older. */
    if (slot == table->idlest || !MUTATED("hog-forgets-without-trace"))
        *horizon = max_u64(*horizon, last_index);
    share_return(&table->shares[ROOM_SLOTS], producer->owner, 1);
    while (producer->oldest_run != 0)
        drop_oldest_run(table, producer);
    leave_order(table, slot);
    *link_to(table, producer->id, producer->opaque) = producer->next_in_bucket;
    producer->next_in_bucket = table->producer_slots.first_free;
    table->producer_slots.first_free = slot;
}

static uint32_t admit_stranger(struct producers_table *table, uint64_t id, bool opaque,
                               uint8_t user)
{
    struct slots *slots = &table->producer_slots;
    /* It may have been here before. A sequence says by itself that it follows all of that. */
    uint64_t lost_index =
        opaque && !MUTATED("returning-producer-lost-nothing") ? table->horizon[opaque] : 0;
    if (slots_are_full(slots)) {
        uint32_t leaving = shares_choose(table, ROOM_SLOTS);
        table_forget(table, leaving, table->producers[leaving].last_index);
    }
    uint32_t slot = slots->first_free != 0 ? slots->first_free : ++slots->touched;
    if (slot == slots->first_free)
        slots->first_free = table->producers[slot].next_in_bucket;
    table->producers[slot] =
        (struct producer){.id = id, .lost_index = lost_index, .opaque = opaque, .owner = user};
    share_take(&table->shares[ROOM_SLOTS], user, 1);
    *link_to(table, id, opaque) = slot;
    return slot;
}

/* What a second user relies on must not go for the sake of the first one's churn. */
static bool stays_owned(const struct producer *producer, uint8_t user)
{
    return producer->owner == 0 || producer->owner == user;
}

struct producer *table_admit(struct producers_table *table, uint64_t id, bool opaque, uint8_t user)
{
    uint32_t slot = find(table, id, opaque);
    if (slot == 0)
        become_busiest(table, admit_stranger(table, id, opaque, user));
    else
        move_to_front(table, slot);
    struct producer *producer = &table->producers[table->busiest];
    if (!stays_owned(producer, user))
        shares_disown(table, producer);
    return producer;
}

static void lose_a_run(struct producers_table *table, enum room room)
{
    struct producer *producer = &table->producers[shares_choose(table, room)];
    const struct run *run = &table->runs[producer->oldest_run];
    if (!MUTATED("forgotten-id-is-new"))
        producer->lost_index = max_u64(producer->lost_index, run->index + run->count - 1);
    drop_oldest_run(table, producer);
}

/* Ids beyond the windows share the spare runs, so that they take nothing from other producers. */
static void add_newest_id(struct producers_table *table, const struct producer *producer)
{
    struct run *run = &table->runs[producer->newest_run];
    uint32_t *bucket = bucket_of_id(table, producer, run->sequence);
    run->owner = table->busiest;
    run->next_in_bucket = *bucket;
    *bucket = producer->newest_run;
    if (table_surplus(table, producer) == 0)
        return;
    share_take(&table->shares[ROOM_SURPLUS], producer->owner, 1);
    if (++table->surplus > most_surplus(table))
        lose_a_run(table, ROOM_SURPLUS);
}

static inline void add_run(struct producers_table *table, struct producer *producer,
                           uint64_t sequence, uint64_t index, uint32_t count)
{
    struct slots *slots = &table->run_slots;
    if (slots_are_full(slots))
        lose_a_run(table, ROOM_RUNS);
    uint32_t taken = slots->first_free != 0 ? slots->first_free : ++slots->touched;
    if (taken == slots->first_free)
        slots->first_free = table->runs[taken].newer;
    uint32_t older = producer->newest_run;
    table->runs[taken] = (struct run){sequence, index, count, .older = older};
    *(older != 0 ? &table->runs[older].newer : &producer->oldest_run) = taken;
    producer->newest_run = taken;
    producer->run_count++;
    share_take(&table->shares[ROOM_RUNS], producer->owner, 1);
    if (producer->opaque)
        add_newest_id(table, producer);
}

void table_add_run(struct producers_table *table, uint64_t sequence, uint64_t index, uint32_t count)
{
    add_run(table, &table->producers[table->busiest], sequence, index, count);
}

/* A producer never asks again about an append for which it has had its answer. */
static bool is_settled(const struct run *run, const struct stretch *stretch)
{
    unsigned window_bits = (stretch->flags & RECORD_WINDOW) >> RECORD_WINDOW_SHIFT;
    return (stretch->sequence - run_last_sequence(run)) >> window_bits != 0;
}

static bool continues(const struct run *run, const struct stretch *stretch)
{
    return run->index + run->count == stretch->index &&
           sequence_continues(run->sequence, run->count, stretch->sequence);
}

/* Out of line, so that the common case saves no registers. */
__attribute__((noinline)) static void apply_any(struct producers_table *table,
                                                struct stretch *stretch)
{
    bool opaque = (stretch->flags & RECORD_OPAQUE_ID) != 0;
    struct producer *producer = table_admit(table, stretch->producer, opaque, stretch->user);
    stretch->slot = (uint16_t)table->busiest;
    producer->last_index = stretch->index + stretch->count - 1;
    if (!opaque && continues(&table->runs[producer->newest_run], stretch)) {
        table->runs[producer->newest_run].count += stretch->count;
        return;
    }
    while (!opaque && producer->oldest_run != 0 &&
           is_settled(&table->runs[producer->oldest_run], stretch)) {
        producer->settled_sequence = run_last_sequence(&table->runs[producer->oldest_run]);
        drop_oldest_run(table, producer);
    }
    add_run(table, producer, stretch->sequence, stretch->index, stretch->count);
}

/* Producers that take turns, and wait for each answer, only need their one run replaced. */
void table_apply(struct producers_table *table, struct stretch *stretch)
{
    struct producer *producer = &table->producers[stretch->slot];
    struct run *run = &table->runs[producer->newest_run];
    if (stretch->slot > table->producer_slots.touched || producer->run_count != 1 ||
        (stretch->flags & RECORD_OPAQUE_ID) != 0 || !is_named(producer, stretch->producer, false) ||
        continues(run, stretch) || !is_settled(run, stretch) ||
        !stays_owned(producer, stretch->user)) {
        apply_any(table, stretch);
        return;
    }
    producer->last_index = stretch->index + stretch->count - 1;
    producer->settled_sequence = run_last_sequence(run);
    run->sequence = stretch->sequence;
    run->index = stretch->index;
    run->count = stretch->count;
    move_to_front(table, stretch->slot);
}

/* A bucket has the newest first, should an id be in the log twice. */
static uint64_t look_up_id(const struct producers_table *table, const struct producer *producer,
                           uint64_t id)
{
    uint32_t at = *bucket_of_id(table, producer, id);
    while (at != 0 &&
           (table->runs[at].sequence != id || &table->producers[table->runs[at].owner] != producer))
        at = table->runs[at].next_in_bucket;
    return table->runs[at].index;
}

uint64_t table_look_up(struct producers_table *table, struct producer *producer, uint64_t sequence,
                       uint64_t *steps)
{
    if (producer->opaque)
        return look_up_id(table, producer, sequence);
    const struct run *runs = table->runs;
    bool onward = producer->found_run != 0 && runs[producer->found_run].sequence <= sequence;
    for (uint32_t at = onward ? producer->found_run : producer->newest_run; at != 0;
         at = onward ? runs[at].newer : runs[at].older) {
        ++*steps;
        if (sequence - runs[at].sequence < runs[at].count) {
            producer->found_run = at;
            return runs[at].index + (sequence - runs[at].sequence);
        }
    }
    return 0;
}
