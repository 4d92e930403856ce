/*
 * What tells one log from another. A recovery or a restore can give an index to another entry, and
 * so can a new cluster. Each recovery draws an era, which the entries behind it have.
 */
#ifndef BATON_COMMON_WIRE_LINEAGE_H
#define BATON_COMMON_WIRE_LINEAGE_H

#include <stdbool.h>
#include <stdint.h>

/* Of two committed logs with one lineage, the shorter is a prefix of the longer. */
struct lineage {
    uint64_t cluster_id; /* zero while nothing is committed */
    uint64_t era;        /* that of the latest committed recovery, or zero */
};

/* Names one entry for good. */
struct entry_id {
    uint64_t index; /* zero for none */
    uint64_t era;
    /* Zero if unknown. A recovery can commit what a deposed leader had left at that index. */
    uint64_t epoch;
    uint64_t cluster_id;
};

static inline bool lineage_equals(struct lineage a, struct lineage b)
{
    return a.cluster_id == b.cluster_id && a.era == b.era;
}

#endif
