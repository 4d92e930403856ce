/* Goes through the entries of a read's answer, whether it holds entries or the ring's records. */
#ifndef BATON_SESSION_ENTRIES_H
#define BATON_SESSION_ENTRIES_H

#include "session/query.h"

struct entries {
    uint64_t left;
    const uint8_t *next;
    bool are_records;
    struct entry_header batch; /* what the items of a batch share, and where they end */
    const uint8_t *batch_end;
};

/* Of a read that has been answered with REPLY_OK. */
struct entries entries_of(const struct query *query);

/* Only while some are left. Gives the entry's bytes. */
const uint8_t *entries_take(struct entries *entries, struct entry_header *header);

#endif
