/* What a reader is made of, and how a machine's replica drives one. */
#ifndef BATON_CLIENT_READER_H
#define BATON_CLIENT_READER_H

#include "client/handle.h"
#include "session/entries.h"

struct baton_reader {
    struct baton *client;
    bool follows;
    bool stale;
    bool is_held;     /* it is a replica's */
    bool from_oldest; /* until the first entry, trimmed ones are skipped rather than an error */
    bool has_begun;
    bool has_oldest; /* the leader's, on the way to a bound */
    bool has_bound;
    bool has_position; /* `terms.after` was given to the caller, or by it */
    bool confirmed;    /* a member has found it in the log that the bound belongs to */
    struct read_terms terms;
    uint64_t bound;
    uint64_t next;
    uint64_t oldest;
    struct lineage oldest_in;
    uint64_t give_up_ns; /* on the query in flight */
    uint16_t damaged_at; /* the members that could not serve the next entry */

    uint8_t *batch;
    struct entries entries;
    struct baton_entry entry;
    uint8_t machine; /* to which that entry was proposed, or zero */
    char position[BATON_POSITION_BYTES];
};

/*
 * Has a following reader start afresh at `next`, in the log with that lineage, and read trimmed
 * entries too. Such a reader never asks the leader: while it has no bound, give it one.
 */
void reader_hold_from(struct baton_reader *reader, uint64_t next, struct lineage lineage);

/* The log with that lineage is committed up to `bound`, and no entry read so far came later. */
enum baton_code reader_take_bound(struct baton_reader *reader, uint64_t bound,
                                  struct lineage lineage);

/* Takes one step towards having an entry at hand. */
enum baton_code reader_fetch(struct baton_reader *reader, uint64_t until_ns);

/* The next of the entries at hand, or NULL. */
const struct baton_entry *reader_take(struct baton_reader *reader);

#endif
