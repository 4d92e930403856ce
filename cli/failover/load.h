/* The thread that appends all through a failover test, and notes what becomes of each entry. */
#ifndef BATON_CLI_FAILOVER_LOAD_H
#define BATON_CLI_FAILOVER_LOAD_H

#include <baton.h>
#include <pthread.h>

#include "cli/failover/ledger.h"
#include "common/base/error.h"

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
    uint64_t count;        /* of the ledger, as is the next */
    uint64_t highest_index;
    bool failed; /* the thread has ended early */
};

struct load {
    /* The thread's own. */
    struct baton *client;
    uint64_t rate;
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
int load_start(struct load *load, const struct baton_options *options, uint64_t rate,
               struct error *error);

/* Only once it has started. The ledger and the timeline stay. */
void load_stop(struct load *load, enum load_state state);

/*
 * Keeps the pipeline full until a leader above `epoch` commits. So a fault finds entries at every
 * stage of their way, and the first commit after it does not wait for the load.
 */
void load_surge(struct load *load, uint64_t epoch);

struct load_progress load_progress(struct load *load);

#endif
