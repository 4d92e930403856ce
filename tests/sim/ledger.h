/*
 * The truth that the checks compare members with. Every record that any leader wrote is a node in
 * a tree, whose parent is the record before it. A log is a path from the root, and so is all that
 * has ever been committed.
 */
#ifndef BATON_TESTS_SIM_LEDGER_H
#define BATON_TESTS_SIM_LEDGER_H

#include "common/wire/machine.h"
#include "tests/sim/lists.h"

#define LEDGER_RECORDS 8192
#define LEDGER_LISTS 512
#define LEDGER_RECOVERIES 256
#define LEDGER_CLIENTS 8
#define LEDGER_ATTEMPTS 8000 /* for each client */

/* A recovery whose candidate has won. */
struct ledger_recovery {
    uint64_t era;
    uint64_t epoch;
    bool is_stale; /* its votes were counted by a list that had been replaced */
    const struct ledger_record *held[SIM_HOSTS]; /* the tails of the members that it could reach */
};

struct ledger_record {
    struct log_point end;
    struct ledger_record *parent;
    struct record header;
    struct list *list;                      /* the latest in a log that ends here */
    const struct ledger_recovery *recovery; /* the one that this record names, or confirms */
    uint64_t era;                           /* of the latest that is confirmed up to here */
    uint64_t level;                         /* the latest feature level up to here, or zero */
    const struct registry *registry;        /* the latest up to here */
    void *payload;                          /* a command's, a trim's registry, or users */
    bool was_modelled;
    bool committed;
    bool was_committed; /* even if a recovery has left it out since */
};

struct attempt {
    bool committed;
    bool finished; /* its client has stopped trying */
    bool refused;  /* a client was told that it would never be */
    bool undated;  /* its client sent it again as if for the first time */
    int64_t token; /* that it is fenced by, or zero */
};

struct ledger {
    struct ledger_record records[LEDGER_RECORDS]; /* the first is the root */
    size_t count;
    uint16_t slots[2 * LEDGER_RECORDS];

    struct ledger_recovery recoveries[LEDGER_RECOVERIES];
    size_t recovery_count;

    uint64_t era; /* the tip's, as is the next */
    uint64_t cluster_id;
    struct ledger_record *tip; /* of what is committed */
    uint64_t tip_epoch;        /* the highest in which the tip has advanced */
    uint64_t synced_index;     /* the highest that a leader knew a majority to have synced */
    struct ledger_record *entries[LEDGER_RECORDS];

    struct list lists[LEDGER_LISTS]; /* all that were proposed */
    size_t list_count;
    const struct list *list; /* the newest committed one */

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

void ledger_free(struct ledger *ledger);
struct list *ledger_add_list(struct ledger *ledger, const struct list *list);
bool ledger_has_committed(const struct ledger *ledger, const struct list *list);

/* The latest that equals it, or NULL. */
struct list *ledger_find_list(struct ledger *ledger, const struct list *list);

/* Whether majorities may yet be counted by it: it is the committed one, or a change to that. */
static inline bool ledger_is_in_force(const struct ledger *ledger, const struct list *list)
{
    return list == ledger->list || list->version > ledger->list->version;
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

/* The last committed record on the path to `end`. */
struct ledger_record *ledger_fork_of(struct ledger_record *end);

/* A recovery has committed: what was committed after `fork` is given up. */
void ledger_retract(struct ledger *ledger, const struct ledger_record *fork);

#endif
