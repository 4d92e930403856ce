/*
 * Where each producer's latest entries are, at one point of the log.
 *
 * A table only ever takes in the next entries, and what it forgets for room depends on nothing
 * else. So two tables that began alike, and have taken in the same entries, are the same. It knows
 * up to which index it may have forgotten something of each producer.
 */
#ifndef BATON_CONSENSUS_PRODUCERS_TABLE_H
#define BATON_CONSENSUS_PRODUCERS_TABLE_H

#include "common/wire/record.h"

/* When runs are short, the idlest producers are thinned to this many. */
#define RUNS_PER_PRODUCER 16

/* The table has this many more for each producer, so that a busy one always finds room. */
#define SPARE_RUNS_PER_PRODUCER 4

/* Entries of one producer and user whose sequences and indexes are both consecutive. */
struct stretch {
    uint64_t producer;
    uint64_t sequence;
    uint64_t index;
    uint32_t count;
    uint8_t flags; /* the low ones of the first one's record */
    uint8_t user;
    uint16_t slot; /* a guess at the producer's, which spares a search. Applying corrects it */
};

/* A stretch in a table. Links are slots; zero is none. */
struct run {
    uint64_t sequence;
    uint64_t index;
    uint32_t count;
    uint32_t older;
    uint32_t newer;
    uint32_t owner; /* these two are for opaque ids, which are found by their hash */
    uint32_t next_in_bucket;
};

struct producer {
    uint64_t id;
    uint64_t last_index;
    uint64_t settled_sequence; /* its runs up to here were dropped, as it had all their answers */
    uint64_t lost_index;       /* and up to this index for lack of room */
    uint32_t oldest_run;
    uint32_t found_run; /* where the latest search ended, as retries come in order */
    uint32_t newest_run;
    uint32_t run_count;
    uint32_t idler; /* these two order the producers by their latest entries */
    uint32_t busier;
    uint32_t next_in_bucket;
    bool opaque;
    uint8_t owner;   /* the user of all its entries since it came, or zero if they have several */
    bool has_cursor; /* a share's may point at it */
};

/* Slots are taken from the front and reused, so memory is touched only as it is needed. */
struct slots {
    uint32_t capacity;
    uint32_t touched;
    uint32_t first_free;
};

static inline bool slots_are_full(const struct slots *slots)
{
    return slots->first_free == 0 && slots->touched == slots->capacity;
}

enum room {
    ROOM_SLOTS,
    ROOM_RUNS,
    ROOM_SURPLUS,
    ROOM_KINDS
};

/* Who holds one kind of room. All of it follows from the producers, so none of it is saved. */
struct share {
    uint32_t half;
    uint32_t cursor;              /* no producer that is idler than this can give any up */
    uint32_t suspect_cursor;      /* the same, among the suspect's */
    uint8_t suspect;              /* the latest user to have held more than half */
    uint32_t held[UINT8_MAX + 1]; /* by owner, but for zero */
};

struct producers_table {
    struct producer *producers;
    struct run *runs;
    uint32_t *producer_buckets;
    uint32_t *id_buckets;
    uint64_t seed;

    /* An entry above this index has its producer in the table. By whether its id is opaque. */
    uint64_t horizon[2];
    struct slots producer_slots;
    struct slots run_slots;
    uint32_t idlest;
    uint32_t busiest;
    uint32_t found;   /* by the latest table_find() */
    uint32_t surplus; /* opaque ids beyond their producers' windows */
    struct share shares[ROOM_KINDS];
};

/* `capacity` is a power of two. Clients must not know `seed`. False without the memory. */
bool table_open(struct producers_table *table, uint32_t capacity, uint64_t seed);
void table_close(struct producers_table *table);

/* Starts over after entry `horizon`, knowing nothing of what came before. */
void table_restart(struct producers_table *table, uint64_t horizon);

/* Both were opened alike. */
void table_copy(struct producers_table *to, const struct producers_table *from);

/* How many opaque ids each producer keeps while there are runs: 256 in a table of 4,096. */
static inline uint32_t table_window(const struct producers_table *table)
{
    return (uint32_t)max_u64(table->producer_slots.capacity / RUNS_PER_PRODUCER, RUNS_PER_PRODUCER);
}

static inline uint32_t table_surplus(const struct producers_table *table,
                                     const struct producer *producer)
{
    uint32_t window = table_window(table);
    return producer->opaque && producer->run_count > window ? producer->run_count - window : 0;
}

static inline uint64_t run_last_sequence(const struct run *run)
{
    return run->sequence + run->count - 1;
}

/* Whether an entry continues `count` before it. A run's length stays within 32 bits. */
static inline bool sequence_continues(uint64_t first, uint64_t count, uint64_t sequence)
{
    return first + count == sequence && (sequence & INT32_MAX) != 0;
}

void table_apply(struct producers_table *table, struct stretch *stretch);

/* NULL if the table has no such producer. */
struct producer *table_find(struct producers_table *table, uint64_t id, bool opaque);

/* The index of that entry, or zero. Adds the runs that it has looked at to `steps`. */
uint64_t table_look_up(struct producers_table *table, struct producer *producer, uint64_t sequence,
                       uint64_t *steps);

/* For decoding. The first makes that producer the busiest, and the second adds to the busiest. */
struct producer *table_admit(struct producers_table *table, uint64_t id, bool opaque, uint8_t user);
void table_add_run(struct producers_table *table, uint64_t sequence, uint64_t index,
                   uint32_t count);

/* Drops the producer in that slot, which has no entry in the log above `last_index`. */
void table_forget(struct producers_table *table, uint32_t slot, uint64_t last_index);

#endif
