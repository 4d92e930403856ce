/*
 * Where each producer's latest entries are in the log, so that a retry is not appended again.
 *
 * What a table has forgotten cannot be had back on a cut. So there are two: one follows the log's
 * tail and judges appends, and the other follows the commit, some way behind. A journal holds what
 * lies between them. A cut, a restart or another member starts from the committed one, and so every
 * member has the same table at the same point of the log.
 */
#ifndef BATON_CONSENSUS_PRODUCERS_H
#define BATON_CONSENSUS_PRODUCERS_H

#include "common/wire/gaps.h"
#include "consensus/history.h"
#include "consensus/producers_table.h"

/* How a table began. Those of the same origin agree, and members take the best that any has. */
struct table_origin {
    uint64_t start;   /* the entry after which it began empty, or OLD_TABLE_ORIGIN and a checksum */
    uint64_t partial; /* 1 until it is certain that no member has what came before */
};

#define OLD_TABLE_ORIGIN ((uint64_t)1 << 63)

static inline bool origin_is_better(struct table_origin a, struct table_origin b)
{
    return a.partial != b.partial ? a.partial < b.partial : a.start < b.start;
}

struct producers {
    struct producers_table tail;
    struct producers_table settled;
    uint64_t settled_index;
    uint64_t hold_index; /* `settled` goes no further by itself, as another is to replace it */
    struct table_origin origin;

    struct stretch *journal; /* the entries after `settled_index` */
    size_t journal_count;
    size_t journal_capacity;

    uint64_t steps;        /* counts the runs that searches have looked at */
    uint64_t opaque_index; /* no entry above it has an opaque id */
};

/* `capacity` is a power of two. Clients must not know `seed`. False without the memory. */
bool producers_open(struct producers *producers, uint32_t capacity, uint64_t seed);
void producers_close(struct producers *producers);

/* Starts over after entry `index`, knowing nothing of what came before. */
void producers_restart(struct producers *producers, uint64_t index);

/* Takes in an entry or batch whose first index is `index`. Those up to `committed` are. */
void producers_apply(struct producers *producers, const struct record *record, uint64_t index,
                     uint64_t committed);

/* Whether the entry before `index` is that producer's, with the sequence before that. */
bool producers_is_next(const struct producers *producers, uint64_t producer, uint64_t sequence,
                       uint64_t index);

/* Drops what was learnt from the entries after `index`. If that is committed, it may start over. */
void producers_cut(struct producers *producers, uint64_t index);

/* An append, as its producer describes it. common/wire/request.h has the rules. */
struct claim {
    uint64_t producer;
    uint64_t sequence;
    uint64_t since;       /* any other attempt lies above this index, */
    uint32_t since_epoch; /* in the log of this epoch's leader: its low bits, or zero for any */
    uint32_t unanswered;  /* earlier appends that are still in flight */
    bool opaque;
};

enum novelty {
    CLAIM_NEW,
    CLAIM_REPEATED,     /* it is in the log at `*index` */
    CLAIM_OUT_OF_ORDER, /* the append before it is not known to be */
    CLAIM_FORGOTTEN,
};

enum novelty producers_judge(struct producers *producers, const struct history *history,
                             const struct claim *claim, uint64_t *index);

/*
 * Whether a new claim would have a hog forget a producer whose last entry has yet to commit. No
 * date can be later than the commit, so every user's new producers would then pass for forgotten.
 */
bool producers_must_wait(struct producers *producers, const struct claim *claim, uint8_t user,
                         uint64_t committed);

/* For a new claim with an opaque id, which is about to become entry `index`. */
struct gaps producers_gaps(struct producers *producers, const struct history *history,
                           const struct claim *claim, uint64_t index);

/* The flags by which the claim's record tells every member's table what to keep. */
static inline uint16_t claim_record_flags(const struct claim *claim)
{
    if (claim->opaque)
        return RECORD_OPAQUE_ID;
    unsigned bits = claim->unanswered == 0 ? 0 : 32 - (unsigned)__builtin_clz(claim->unanswered);
    return (uint16_t)min_u64((uint64_t)bits << RECORD_WINDOW_SHIFT, RECORD_WINDOW);
}

/* Brings `settled` up to entry `index`, which has committed. False if it is beyond that already. */
bool producers_settle(struct producers *producers, uint64_t index);

/* `settled` has been replaced: makes `tail` anew from it and the journal. */
void producers_rebuild(struct producers *producers);

#define PRODUCERS_VERSION 2

/* producers_saved.c. The caller frees what these two give. NULL without the memory. */
void *table_encode(const struct producers_table *table, struct table_origin origin,
                   struct log_point at, size_t *length);

/* The table as it was at a committed point. Also NULL if that lies before `settled_index`. */
void *producers_encode(struct producers *producers, struct log_point commit, size_t *length);

/* Starts over from a saved table, and gives its point. False, and empty, if it cannot be read. */
bool producers_decode(struct producers *producers, struct log_point *commit, const void *bytes,
                      size_t length);

/*
 * Goes on from another member's table, of a committed point of this log at entry `index`. False,
 * with nothing lost, if it cannot be read, or lies before `settled_index`.
 */
bool producers_adopt(struct producers *producers, uint64_t index, const void *bytes, size_t length);

#endif
