/*
 * What the drivers share. Each takes KEY=VALUE arguments, runs the loop of `baton bench` against
 * one system, and prints the same JSON. Any failure ends the process.
 */
#ifndef BATON_TESTS_BENCH_DRIVERS_DRIVER_H
#define BATON_TESTS_BENCH_DRIVERS_DRIVER_H

#include <errno.h>
#include <string.h>
#include <sys/types.h>

#include "cli/bench/workload.h"
#include "common/base/clock.h"

/* How long a driver waits for an answer before it gives up. */
#define PATIENCE_NS (30 * SECOND)

/* Takes size, depth, batch, clients, rate, seconds, entries and spin. */
struct workload *driver_start(char **arguments);

/* A NULL `otherwise` makes the argument a required one. */
const char *driver_text(const char *key, const char *otherwise);
uint64_t driver_number(const char *key, const char *otherwise);

void driver_run(struct workload *workload, const struct workload_ops *ops, void *const *clients);
void driver_check(struct workload *workload, const void *entry, size_t size);

/* Prints the result, unless stamped entries are still to be checked. */
int driver_finish(struct workload *workload);

/* Prints another result, and frees it. */
void driver_print(json_t *result);

/* As fork(), but the child dies with its parent. */
pid_t driver_fork(void);

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fails with `errno` unless `done`. */
static inline void need(bool done, const char *what)
{
    if (!done)
        fail("cannot %s: %s", what, strerror(errno));
}

/* Zeroed. */
void *allocate(size_t size);

#endif
