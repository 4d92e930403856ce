/* What the tests of the protocol's parts share: a runner, and small logs in memory. */
#ifndef BATON_TESTS_UNIT_CORE_SUPPORT_H
#define BATON_TESTS_UNIT_CORE_SUPPORT_H

#include <check.h>

#include "common/wire/remote.h"
#include "consensus/log.h"
#include "consensus/message.h"
#include "tests/unit/runner.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define CLUSTER_ID ((uint64_t)0x1234567890abcdef)
#define RING_BYTES ((uint64_t)4096)
#define MAX_RING_BYTES ((uint64_t)16384)
#define WRITE_SPAN ((uint64_t)320)

/* The sizes of an epoch-start record, and of the entries that the functions below write. */
#define START_BYTES ((uint64_t)48)
#define ENTRY_BYTES ((uint64_t)64)

#define assert_same(a, b) ck_assert_mem_eq(&(a), &(b), sizeof(a))

/* What outlives a member's process. The first three fields are the granted region. */
struct log_memory {
    struct commit_slot slot;
    uint8_t rest_of_page[GRANTED_RING_OFFSET - sizeof(struct commit_slot)];
    uint8_t ring[MAX_RING_BYTES];
    struct keep_area keep;
};

/* An empty log of the cluster CLUSTER_ID that owes its disk nothing. `log` is zeroed or in use. */
void setup_log(struct log *log, struct log_memory *memory, uint64_t ring_bytes);

/* The keep as a restart would find it. */
struct keep saved_keep(const struct log *log);

/* An entry's bytes follow from its place, so logs that are built alike are the same log. */
void add_entries(struct log *log, uint64_t epoch, int count);
void add_epoch(struct log *log, uint64_t epoch, int entries);

/* Writes such an entry as a remote writer would, unknown to the log. Gives the point after it. */
struct log_point land_entry(const struct log *log, struct log_point at, uint64_t epoch);

bool is_zero(const struct ring *ring, uint64_t from, uint64_t to);

#endif
