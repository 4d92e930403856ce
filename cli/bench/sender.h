/* A handle as a workload's client. */
#ifndef BATON_CLI_BENCH_SENDER_H
#define BATON_CLI_BENCH_SENDER_H

#include <baton.h>

#include "cli/bench/workload.h"

/*
 * Entries share clock readings, in groups of at most this many. A group's start is read before
 * its first submit and its end after its last receipt, so a latency can only be overstated.
 */
#define SENDER_GROUP 32

struct sender {
    struct baton *client;
    enum baton_code failure;
};

extern const struct workload_ops sender_ops;

#endif
