/* A steady writer on a thread of its own, which shows what other work does to commits. */
#ifndef BATON_TESTS_BENCH_DRIVERS_PROBE_H
#define BATON_TESTS_BENCH_DRIVERS_PROBE_H

#include <pthread.h>
#include <stdatomic.h>

#include <baton.h>

#include "tests/bench/drivers/driver.h"

struct probe {
    struct baton *client;
    pthread_t thread;
    uint64_t gap_ns;
    struct histogram *_Atomic latencies;
    atomic_bool is_over;
};

/* It appends 64 bytes at a time, and sleeps for 1/rate (default: 100 µs) after each. */
void probe_start(struct probe *probe, const struct baton_options *options, uint64_t rate);

/* Appends that begin from now on are counted there. With NULL, as at first, it makes none. */
void probe_into(struct probe *probe, struct histogram *latencies);

/* Only then may its histograms be read. */
void probe_stop(struct probe *probe);

json_t *latencies_json(const struct histogram *latencies);

void pause_for(uint64_t ns);

#endif
