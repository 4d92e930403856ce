/* Fills the probe's queues. Nothing here takes events, so no queue empties meanwhile. */
#ifndef BATON_TESTS_RDMA_PRESSURE_H
#define BATON_TESTS_RDMA_PRESSURE_H

#include "fabric/verbs/verbs.h"

/*
 * Posts writes until one is refused, and says how many it took. Each piece is one byte 0x11, at the
 * next offset. Tokens rise from `token`, unless that is 0.
 */
unsigned press_writes(struct fabric *fabric, int peer, size_t pieces, uint64_t *offset,
                      uint64_t token);

/* On every link, each of which must be idle and hold a grant. Gives the requests now queued. */
unsigned press_every_queue(struct verbs_fabric *verbs);

/* Fails all their queue pairs, and only then counts completions, waiting for those `expected`. */
unsigned flush_every_queue(struct verbs_fabric *verbs, unsigned expected);

#endif
