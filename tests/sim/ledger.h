/*
 * The truth that the checks compare members with. Every record that any leader wrote is a node in
 * a tree, whose parent is the record before it. A log is a path from the root, and so is all that
 * has ever been committed.
 */
#ifndef BATON_TESTS_SIM_LEDGER_H
#define BATON_TESTS_SIM_LEDGER_H

#include "consensus/record.h"
#include "tests/sim/lists.h"

#define LEDGER_RECORDS 8192
#define LEDGER_LISTS 512
#define LEDGER_CLIENTS 4
#define LEDGER_ATTEMPTS 8000 /* for each client */

struct ledger_record {
    struct log_point end;
    struct ledger_record *parent;
    struct record header;
    struct list *list; /* the latest in a log that ends here */
    bool committed;
};

struct attempt {
    bool committed;
    bool finished; /* its client has stopped trying */
    bool refused;  /* a client was told that it would never be */
    bool undated;  /* its client sent it again as if for the first time */
};

struct ledger {
    struct ledger_record records[LEDGER_RECORDS]; /* the first is the root */
    size_t count;
    uint16_t slots[2 * LEDGER_RECORDS];

    uint64_t generation;
    struct ledger_record *tip; /* of what is committed */
    uint64_t tip_epoch;        /* the highest in which the tip has advanced */
    uint64_t synced_index;     /* the highest acknowledged as synced */
    struct ledger_record *entries[LEDGER_RECORDS];

    struct list lists[LEDGER_LISTS]; /* all that were proposed, or that a generation began with */
    size_t list_count;
    const struct list *list; /* the newest committed one of this generation */

    bool table_lost;    /* no member had the producers of some entries any more */
    uint64_t sequences; /* counts all clients' appends */
    struct attempt attempts[LEDGER_CLIENTS][LEDGER_ATTEMPTS + 1];
};

/* A client's producer ids differ by multiples of LEDGER_CLIENTS, and share one run of sequences. */
static inline struct attempt *ledger_attempt(struct ledger *ledger, uint64_t producer,
                                             uint64_t sequence)
{
    return &ledger->attempts[producer % LEDGER_CLIENTS][sequence];
}

void ledger_init(struct ledger *ledger, uint16_t hosts);

struct list *ledger_add_list(struct ledger *ledger, const struct list *list);
bool ledger_has_committed(const struct ledger *ledger, const struct list *list);

/* The list that a generation began with, or NULL. */
struct list *ledger_first_list(struct ledger *ledger, uint64_t generation);

/* Whether majorities may yet be counted by it: it is the committed one, or a change to that. */
static inline bool ledger_is_in_force(const struct ledger *ledger, const struct list *list)
{
    return list == ledger->list ||
           (list->generation == ledger->list->generation && list->version > ledger->list->version);
}

/* Whether the hosts are a majority of every list in force, or of any. */
bool ledger_is_majority_of_all(const struct ledger *ledger, uint16_t hosts);
bool ledger_is_majority_of_any(const struct ledger *ledger, uint16_t hosts);

/* NULL if no leader ever wrote a record that ends there. */
struct ledger_record *ledger_find(struct ledger *ledger, struct log_point end);
struct ledger_record *ledger_add(struct ledger *ledger, struct ledger_record *parent,
                                 const struct record *header);

/* Whether `record` is `end`, or lies on the path to it. */
bool ledger_leads_to(const struct ledger_record *record, const struct ledger_record *end);

/* The last record that was written in that epoch, or NULL. */
const struct ledger_record *ledger_latest_of(const struct ledger *ledger, uint64_t epoch);

/* Commits up to `end`. Gives what is wrong with that, or NULL. */
const char *ledger_commit(struct ledger *ledger, struct ledger_record *end);

/* A recovery has taken the log that ends at `end`: whatever it lacks is given up. */
void ledger_begin_generation(struct ledger *ledger, uint64_t generation,
                             const struct ledger_record *end);

#endif
