/*
 * The timed loop of `baton bench`, and its check of what is read back. It knows nothing of Baton,
 * so that tests/bench can drive other logs with the very same loop.
 */
#ifndef BATON_CLI_BENCH_WORKLOAD_H
#define BATON_CLI_BENCH_WORKLOAD_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cli/histogram.h"

#define WORKLOAD_MAX_CLIENTS 64
#define WORKLOAD_MAX_DEPTH 4096
#define WORKLOAD_STAMP_BYTES 8
#define WORKLOAD_FOREVER UINT64_MAX

enum workload_answer {
    WORKLOAD_TAKEN,
    WORKLOAD_FULL,
    WORKLOAD_FAILED
};

/* One client of the log under test. Each is used by one thread. */
struct workload_ops {
    enum workload_answer (*submit)(void *client, const void *entry, size_t size);
    void (*flush)(void *client);
    /* Gives how many more of the oldest entries are committed, or -1. It may give 0 early. */
    int (*collect)(void *client, uint64_t wait_ns, uint64_t in_flight);
};

struct workload {
    uint64_t size;
    uint64_t depth; /* for each client */
    uint64_t batch; /* at most this many entries share a flush and a clock reading */
    uint64_t clients;
    uint64_t rate; /* of all clients together, or 0 for as fast as they can */
    uint64_t duration_ns;
    uint64_t most_entries; /* of all clients together, or 0 */
    bool stamped;          /* each entry says whose and which it is, so that it can be checked */
    bool spins;            /* never let collect() wait */

    /* Results. */
    uint64_t elapsed_ns;
    uint64_t unsent; /* were due, but the log was too far behind the rate */
    uint64_t acknowledged[WORKLOAD_MAX_CLIENTS];
    uint64_t checked[WORKLOAD_MAX_CLIENTS];
    struct histogram latencies;
    uint32_t run;
    uint8_t *pattern;
};

/* False if a client failed, or else with `errno` set if there was no memory or thread for one. */
bool workload_run(struct workload *workload, const struct workload_ops *ops, void *const *clients);

/* What a stamped entry starts and ends with. It rises with `number`, which starts at 0. */
uint64_t workload_stamp(const struct workload *workload, uint64_t client, uint64_t number);

/*
 * Takes the log's entries in order, and passes over those of other writers. False if one of this
 * run is changed, repeated or out of turn.
 */
bool workload_check(struct workload *workload, const void *entry, size_t size);

uint64_t workload_checked(const struct workload *workload);

double workload_quantile_us(const struct workload *workload, unsigned thousandths);

json_t *workload_json(const struct workload *workload);

void workload_free(struct workload *workload);

#endif
