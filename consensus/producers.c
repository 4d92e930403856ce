#include "consensus/producers.h"

#include <stdlib.h>

#include "common/base/mutation.h"
#include "consensus/producers_shares.h"

#define LEAST_JOURNAL 32

bool producers_open(struct producers *producers, uint32_t capacity, uint64_t seed)
{
    *producers = (struct producers){
        .hold_index = UINT64_MAX,
        .journal = calloc(LEAST_JOURNAL, sizeof *producers->journal),
        .journal_capacity = LEAST_JOURNAL,
    };
    return producers->journal != NULL && table_open(&producers->tail, capacity, seed) &&
           table_open(&producers->settled, capacity, seed);
}

void producers_close(struct producers *producers)
{
    table_close(&producers->tail);
    table_close(&producers->settled);
    free(producers->journal);
    *producers = (struct producers){0};
}

void producers_restart(struct producers *producers, uint64_t index)
{
    table_restart(&producers->tail, index);
    table_restart(&producers->settled, index);
    producers->settled_index = producers->opaque_index = index;
    producers->origin = (struct table_origin){index, index > 0};
    producers->journal_count = 0;
}

/* How many of its entries are not above `index`, given that the first is not. */
static uint32_t count_through(const struct stretch *stretch, uint64_t index)
{
    return (uint32_t)min_u64(stretch->count, index - stretch->index + 1);
}

bool producers_settle(struct producers *producers, uint64_t index)
{
    if (index < producers->settled_index)
        return false;
    struct stretch *next = producers->journal;
    const struct stretch *end = next + producers->journal_count;
    for (; next < end && next->index + next->count - 1 <= index; next++)
        table_apply(&producers->settled, next);
    if (next < end && next->index <= index) {
        struct stretch part = *next;
        part.count = count_through(next, index);
        table_apply(&producers->settled, &part);
        next->sequence += part.count;
        next->index += part.count;
        next->count -= part.count;
    }
    producers->journal_count = (size_t)(end - next);
    memmove(producers->journal, next, producers->journal_count * sizeof *next);
    producers->settled_index = index;
    return true;
}

/* Settles only when the journal is full, which then is half full at most. */
static void make_room(struct producers *producers, uint64_t last, uint64_t committed)
{
    producers_settle(
        producers, min_u64(MUTATED("uncommitted-entries-settle") ? last : min_u64(committed, last),
                           producers->hold_index));
    size_t capacity = max_u64(2 * producers->journal_count, LEAST_JOURNAL);
    if (capacity <= producers->journal_capacity && 4 * capacity > producers->journal_capacity)
        return;
    struct stretch *journal = realloc(producers->journal, capacity * sizeof *journal);
    if (journal != NULL) {
        producers->journal = journal;
        producers->journal_capacity = capacity;
    } else if (producers->journal_count == producers->journal_capacity) {
        producers_restart(producers, last);
    }
}

bool producers_is_next(const struct producers *producers, uint64_t producer, uint64_t sequence,
                       uint64_t index)
{
    if (producers->journal_count == 0)
        return false;
    const struct stretch *newest = &producers->journal[producers->journal_count - 1];
    return newest->producer == producer && newest->index + newest->count == index &&
           (newest->flags & RECORD_OPAQUE_ID) == 0 &&
           sequence_continues(newest->sequence, newest->count, sequence);
}

/* The common case: the entry continues the one before it, in the journal and so in the table. */
static bool extend_newest(struct producers *producers, const struct record *record, uint64_t index)
{
    if ((record->flags & RECORD_OPAQUE_ID) != 0 ||
        !producers_is_next(producers, record->producer, record->sequence, index))
        return false;
    struct stretch *newest = &producers->journal[producers->journal_count - 1];
    struct producer *producer = &producers->tail.producers[producers->tail.busiest];
    if (newest->user != record->user)
        return false;
    newest->count++;
    producers->tail.runs[producer->newest_run].count++;
    producer->last_index = index;
    return true;
}

/* Out of line, so that the common case saves no registers. */
__attribute__((noinline)) static void
begin_stretch(struct producers *producers, struct record record, uint64_t index, uint64_t committed)
{
    if (producers->journal_count == producers->journal_capacity)
        make_room(producers, index - 1, committed);
    struct stretch *stretch = &producers->journal[producers->journal_count++];
    *stretch = (struct stretch){record.producer,
                                record.sequence,
                                index,
                                1,
                                (uint8_t)record.flags,
                                record.user,
                                (uint16_t)producers->tail.found};
    if ((record.flags & RECORD_OPAQUE_ID) != 0)
        producers->opaque_index = index;
    table_apply(&producers->tail, stretch);
}

void producers_apply(struct producers *producers, const struct record *record, uint64_t index,
                     uint64_t committed)
{
    if (!extend_newest(producers, record, index) && record->producer != 0)
        begin_stretch(producers, *record, index, committed);
}

void producers_rebuild(struct producers *producers)
{
    table_copy(&producers->tail, &producers->settled);
    for (size_t i = 0; i < producers->journal_count; i++)
        table_apply(&producers->tail, &producers->journal[i]);
}

void producers_cut(struct producers *producers, uint64_t index)
{
    if (index < producers->settled_index) {
        producers_restart(producers, index);
        return;
    }
    bool changed = false;
    for (; producers->journal_count > 0; producers->journal_count--, changed = true) {
        struct stretch *newest = &producers->journal[producers->journal_count - 1];
        if (newest->index <= index) {
            changed |= count_through(newest, index) < newest->count;
            newest->count = count_through(newest, index);
            break;
        }
    }
    if (changed)
        producers_rebuild(producers);
}

/*
 * A recovery can give indexes out again. The log that the claim speaks of is this one only as far
 * as its epoch goes here, and if that is not here, nothing is known of it.
 */
static uint64_t since_in(const struct history *history, const struct claim *claim)
{
    uint64_t since = claim->since;
    if (MUTATED("since-outlives-recovery"))
        return since;
    for (size_t i = history->count; i > 0 && claim->since_epoch != 0; i--) {
        if ((uint32_t)history->spans[i - 1].epoch == claim->since_epoch)
            return since;
        since = min_u64(since, history->spans[i - 1].start.index);
    }
    return claim->since_epoch == 0 ? since : 0;
}

/* The table does not have it, but may have lost it if it lay at or below `lost_index`. */
static enum novelty judge_unseen(const struct history *history, const struct claim *claim,
                                 uint64_t lost_index)
{
    return lost_index == 0 || since_in(history, claim) >= lost_index ? CLAIM_NEW : CLAIM_FORGOTTEN;
}

/* Its client may have tried before through another connection, at a time that nobody knows. */
static enum novelty judge_opaque(struct producers *producers, const struct history *history,
                                 const struct claim *claim, uint64_t *index)
{
    struct producers_table *table = &producers->tail;
    struct producer *producer = table_find(table, claim->producer, true);
    *index =
        producer != NULL ? table_look_up(table, producer, claim->sequence, &producers->steps) : 0;
    if (*index != 0)
        return CLAIM_REPEATED;
    if (producers->origin.partial && !MUTATED("partial-table-knows-all"))
        return CLAIM_FORGOTTEN;
    return judge_unseen(history, claim,
                        producer != NULL                              ? producer->lost_index
                        : MUTATED("forgotten-opaque-producer-is-new") ? 0
                                                                      : table->horizon[true]);
}

enum novelty producers_judge(struct producers *producers, const struct history *history,
                             const struct claim *claim, uint64_t *index)
{
    if (claim->producer == 0)
        return CLAIM_NEW;
    if (claim->opaque)
        return judge_opaque(producers, history, claim, index);
    struct producers_table *table = &producers->tail;
    struct producer *producer = table_find(table, claim->producer, false);
    if (producer == NULL)
        return claim->unanswered > 0
                   ? CLAIM_OUT_OF_ORDER
                   : judge_unseen(history, claim,
                                  MUTATED("forgotten-producer-is-new") ? 0 : table->horizon[false]);
    uint64_t last = producer->newest_run != 0
                        ? run_last_sequence(&table->runs[producer->newest_run])
                        : producer->settled_sequence;
    if (claim->sequence > last)
        return claim->unanswered == 0 ||
                       (claim->sequence - 1 == last || MUTATED("any-sequence-is-next"))
                   ? CLAIM_NEW
                   : CLAIM_OUT_OF_ORDER;
    *index = table_look_up(table, producer, claim->sequence, &producers->steps);
    return *index != 0 ? CLAIM_REPEATED : CLAIM_FORGOTTEN;
}

bool producers_must_wait(struct producers *producers, const struct claim *claim, uint8_t user,
                         uint64_t committed)
{
    struct producers_table *table = &producers->tail;
    return user != 0 && user == share_hog(&table->shares[ROOM_SLOTS]) &&
           slots_are_full(&table->producer_slots) && claim->producer != 0 &&
           table_find(table, claim->producer, claim->opaque) == NULL &&
           table->producers[shares_choose(table, ROOM_SLOTS)].last_index > committed;
}

/* After a cut, `previous` may be only a bound, and even lie ahead. */
static uint16_t gap_between(uint64_t previous, uint64_t index, uint64_t since)
{
    if (previous <= since)
        return GAP_TO_DATE;
    return previous < index ? (uint16_t)min_u64(index - previous, GAP_TO_DATE - 1) : 1;
}

struct gaps producers_gaps(struct producers *producers, const struct history *history,
                           const struct claim *claim, uint64_t index)
{
    struct producers_table *table = &producers->tail;
    const struct producer *producer = table_find(table, claim->producer, true);
    uint64_t previous = producer != NULL ? producer->last_index : table->horizon[true];
    uint64_t since = since_in(history, claim);
    return (struct gaps){gap_between(producers->opaque_index, index, since),
                         gap_between(previous, index, since)};
}
