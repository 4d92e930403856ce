/*
 * Where each producer's latest entries are in the log, so that a retry is not appended again.
 *
 * The table follows the log's tail: it takes in every entry, and is rolled back on a cut. It is
 * bounded, and knows how far back it is complete, so it can always say one of: here it is, it is
 * not in the log, or it may be among what was forgotten.
 */
#ifndef BATON_CONSENSUS_PRODUCERS_H
#define BATON_CONSENSUS_PRODUCERS_H

#include "consensus/record.h"

/* How many of its latest ids are remembered for a producer whose ids are opaque. */
#define OPAQUE_ID_WINDOW 256

/* The table has this many runs for each producer. Any may use more, until room runs out. */
#define RUNS_PER_PRODUCER 16

/* Entries whose sequences and indexes are both consecutive. Links are slots; zero is none. */
struct run {
    uint64_t sequence;
    uint64_t index;
    uint32_t count;
    uint32_t older;
    uint32_t newer;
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
};

/* Slots are taken from the front and reused, so memory is touched only as it is needed. */
struct slots {
    uint32_t capacity;
    uint32_t touched;
    uint32_t first_free;
};

struct producers {
    uint64_t horizon; /* an entry above this index has its producer in the table */
    struct producer *table;
    struct run *runs;
    uint32_t *buckets;
    struct slots producer_slots;
    struct slots run_slots;
    uint32_t idlest;
    uint32_t busiest;
    uint32_t thinned; /* no producer that is idler than this one has more than its share of runs */
    uint64_t seed;
    uint64_t steps; /* counts the runs that searches have looked at */
};

/* `capacity` is a power of two. Clients must not know `seed`. False without the memory. */
bool producers_open(struct producers *producers, uint32_t capacity, uint64_t seed);
void producers_close(struct producers *producers);

/* Starts over after entry `horizon`, knowing nothing of what came before. */
void producers_restart(struct producers *producers, uint64_t horizon);

/* Takes in an entry or batch whose first index is `index`. */
void producers_apply(struct producers *producers, const struct record *record, uint64_t index);

/* Drops what was learnt from the entries after `index`. */
void producers_cut(struct producers *producers, uint64_t index);

/* An append, as its producer describes it. common/session.h has the rules. */
struct claim {
    uint64_t producer;
    uint64_t sequence;
    uint64_t since;      /* any earlier attempt lies above this index */
    uint32_t unanswered; /* earlier appends that are still in flight */
    bool opaque;
};

enum novelty {
    CLAIM_NEW,
    CLAIM_REPEATED,     /* it is in the log at `*index` */
    CLAIM_OUT_OF_ORDER, /* the append before it is not known to be */
    CLAIM_FORGOTTEN,
};

enum novelty producers_judge(struct producers *producers, const struct claim *claim,
                             uint64_t *index);

/* The flags by which the claim's record tells every member's table what to keep. */
uint16_t claim_record_flags(const struct claim *claim);

#define PRODUCERS_VERSION 1

/* producers_saved.c: the table, tied to a committed point of its log. The caller frees it. */
void *producers_encode(const struct producers *producers, struct log_point commit, size_t *length);

/* Gives the table as it was at that point. False, and an empty table, if it cannot be read. */
bool producers_decode(struct producers *producers, struct log_point *commit, const void *bytes,
                      size_t length);

/* For decoding. The first makes that producer the busiest, and the second adds to the busiest. */
struct producer *producers_admit(struct producers *producers, uint64_t id, bool opaque);
void producers_add_run(struct producers *producers, struct run run);

#endif
