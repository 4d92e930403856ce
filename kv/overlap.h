/* The rule that gives a key at most one version in a revision. */
#ifndef BATON_KV_OVERLAP_H
#define BATON_KV_OVERLAP_H

#include "kv/plan.h"

/* Whether some path through the transaction puts a key twice, or puts and deletes it. */
bool kv_writes_overlap(const struct plan *plan);

#endif
