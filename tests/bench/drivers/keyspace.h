/*
 * Where a workload's entries go as puts: onto keys=N keys of key=BYTES, in a scattered order that
 * visits them all before it repeats one. A key is a common prefix, then its number, big-endian.
 */
#ifndef BATON_TESTS_BENCH_DRIVERS_KEYSPACE_H
#define BATON_TESTS_BENCH_DRIVERS_KEYSPACE_H

#include "tests/bench/drivers/driver.h"

#define KEYSPACE_MAX_KEY_BYTES 128

struct keyspace {
    uint64_t count; /* zero if there is no keys=N */
    size_t key_bytes;
    uint8_t key[KEYSPACE_MAX_KEY_BYTES];
    uint64_t next; /* the number of the next put's key */
    uint64_t stride;
    uint64_t first;

    uint64_t check_count; /* the keys with lower numbers are read back: check=N, or all */
    uint64_t *latest;     /* for each of them: how many puts there were up to its last, or zero */
    uint64_t unchecked;
};

void keyspace_open(struct keyspace *keyspace, const struct workload *workload);

/* Both give `key`, which the next call changes. */
const uint8_t *keyspace_key(struct keyspace *keyspace, uint64_t number);
const uint8_t *keyspace_next(struct keyspace *keyspace);

/* After the run, show it the keys below `check_count`. Each must have its last put's value. */
void keyspace_begin_check(struct keyspace *keyspace, const struct workload *workload);
void keyspace_check(struct keyspace *keyspace, struct workload *workload, const void *key,
                    size_t key_size, const void *value, size_t size);

/* As driver_finish(). */
int keyspace_finish(struct keyspace *keyspace, struct workload *workload);

#endif
