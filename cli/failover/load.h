/*
 * The client of a failover test. A thread appends all through it, and notes each entry's outcome.
 *
 * After each round the new entries are read, so that each is looked for after the fault that could
 * have lost it, and before a trim can take it. At the end, every member's own copy is read again.
 */
#ifndef BATON_CLI_FAILOVER_LOAD_H
#define BATON_CLI_FAILOVER_LOAD_H

#include <pthread.h>

#include "cli/failover/cluster.h"
#include "cli/failover/ledger.h"

enum load_state {
    LOAD_RUN,
    LOAD_FINISH,  /* wait for the entries in flight */
    LOAD_ABANDON, /* count them as unknown */
};

/* What the client has seen of the cluster. */
struct load_progress {
    uint64_t epoch;        /* the highest in which an entry was acknowledged */
    uint64_t commit_ns;    /* when the latest was */
    uint64_t new_epoch;    /* the first above the one that load_surge() named, or zero */
    uint64_t new_epoch_ns; /* when that acknowledged its first entry */
    bool failed;           /* the thread has ended early */
};

struct load {
    const struct cluster *cluster;
    struct baton *trimmer; /* for barriers and trims */
    uint64_t first;        /* the log's next index when the test began */
    uint64_t next;         /* the first that has not been read */
    uint64_t trimmed;      /* the oldest that this test's own trims have left */

    /* The thread's own. */
    struct baton *client;
    uint64_t submitted;
    uint64_t collected;
    double allowance; /* entries that the rate permits now */
    uint64_t tick_ns; /* when that was last raised */

    pthread_t thread;

    pthread_mutex_t lock; /* for all that follows, while the thread runs */
    enum load_state state;
    uint64_t surge; /* entries that may still be sent beyond the rate */
    uint64_t old_epoch;
    struct load_progress progress;
    struct error failure;
    struct ledger ledger;
    struct timeline timeline;
};

/* `load` starts as zeros. */
int load_start(struct load *load, const struct cluster *cluster, struct error *error);

/* Only once it has started. */
void load_stop(struct load *load, enum load_state state);

/*
 * Keeps the pipeline full until a leader above `epoch` commits. So a fault finds entries at every
 * stage of their way, and the first commit after it does not wait for the load.
 */
void load_surge(struct load *load, uint64_t epoch);

struct load_progress load_progress(struct load *load);

/* A failure of these two is one to read. What they find is in the ledger. */
int load_audit_round(struct load *load, struct error *error);
int load_audit_all(struct load *load, struct error *error); /* once the load has stopped */

/* Also if it did not start. The ledger and the timeline stay. */
void load_close(struct load *load);

#endif
