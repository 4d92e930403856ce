/*
 * What the cluster said of each test entry, and the judge of what the log then holds. Entries are
 * numbered from 0 in the order they are submitted, which is the order of their outcomes too.
 */
#ifndef BATON_CLI_FAILOVER_LEDGER_H
#define BATON_CLI_FAILOVER_LEDGER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LEDGER_ENTRY_BYTES 64

enum outcome {
    OUTCOME_ACKNOWLEDGED,
    OUTCOME_REFUSED,
    OUTCOME_UNKNOWN,
    OUTCOME_KINDS
};

enum violation {
    VIOLATION_LOST,       /* acknowledged, and not in the log */
    VIOLATION_DUPLICATED, /* in the log twice */
    VIOLATION_REORDERED,  /* acknowledged, but at another index or behind a later entry */
    VIOLATION_PHANTOM,    /* in the log, though it was refused or had not been sent */
    VIOLATION_KINDS
};

struct ledger {
    uint64_t run;      /* tells this test's entries from all others */
    uint64_t count;    /* of entries with an outcome */
    uint64_t capacity; /* of the two arrays */
    uint64_t *indexes; /* as acknowledged */
    uint8_t *marks;
    uint64_t highest_index;
    uint64_t outcomes[OUTCOME_KINDS];
    uint64_t violations[VIOLATION_KINDS]; /* an entry counts once for each kind */
    char first_violation[160];
    uint64_t checked; /* acknowledged entries that have been found, or found missing */

    /* The pass over the log that is under way. */
    uint64_t read_from; /* the index since which it has seen every entry */
    uint64_t passed;    /* one more than the highest acknowledged entry that it has seen */
    uint64_t judged;    /* it has looked for the entries before this one */
};

void ledger_free(struct ledger *ledger);

void ledger_write_entry(const struct ledger *ledger, uint64_t number,
                        char entry[LEDGER_ENTRY_BYTES]);

/* Notes the next entry's outcome. False if memory has run out. */
bool ledger_note(struct ledger *ledger, enum outcome outcome, uint64_t index);

/* Begins a pass over a log. Entries that were acknowledged before `from` are not looked for. */
void ledger_begin_pass(struct ledger *ledger, uint64_t from);

/*
 * Takes the log's next entry, whoever wrote it. While appends are in flight, a pass must not go
 * beyond `highest_index`: there it could meet an entry ahead of its outcome.
 */
void ledger_see(struct ledger *ledger, uint64_t index, const void *data, size_t length);

/* The pass has come to wherever the first `count` entries should be. Finds those it missed. */
void ledger_judge(struct ledger *ledger, uint64_t count);

uint64_t ledger_violations(const struct ledger *ledger);

/* Acknowledged entries that no pass could look for. */
uint64_t ledger_unchecked(const struct ledger *ledger);

#define TIMELINE_BINS 1024

/* Commits over time, in fixed space: as a run goes on, the bins grow wider. */
struct timeline {
    uint64_t start_ns;
    uint64_t bin_ns;
    size_t used;
    uint64_t commits[TIMELINE_BINS];
};

void timeline_start(struct timeline *timeline, uint64_t now_ns);
void timeline_add(struct timeline *timeline, uint64_t now_ns, uint64_t commits);

#endif
