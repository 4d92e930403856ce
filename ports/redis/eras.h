/* The eras of a log's entries, which Redis clients see after the dash of an id. */
#ifndef BATON_PORTS_REDIS_ERAS_H
#define BATON_PORTS_REDIS_ERAS_H

#include <stddef.h>

#include "common/wire/lineage.h"

struct era_span {
    uint64_t first; /* index */
    uint64_t era;
};

/* They never change within a lineage, so they are learnt once: from the newest to the oldest. */
struct eras {
    struct lineage lineage;
    struct era_span *spans;
    size_t count;
};

/* Forgets them all, and frees their memory. */
void eras_restart(struct eras *eras, struct lineage lineage);

/* The newest index whose era is not known yet. False if there is none. */
bool eras_lack(const struct eras *eras, uint64_t *index);

/* Takes the span of that index. Without memory, it stays lacking. */
void eras_learn(struct eras *eras, struct era_span span);

/* Right for the entry before the oldest that is kept, and for all later ones, even future ones. */
uint64_t eras_of(const struct eras *eras, uint64_t index);

#endif
