/*
 * Fetches the table of producers from a peer, for a member that cannot work it out from its log: it
 * has taken a checkpoint, a recovery has cut it back, or its saved table is lost.
 */
#ifndef BATON_MEMBER_PRODUCER_SYNC_H
#define BATON_MEMBER_PRODUCER_SYNC_H

#include "consensus/producers.h"
#include "member/member.h"

/* An encoded table, as it was at a committed point. */
struct table_copy {
    uint8_t *bytes;
    uint64_t length;
    struct table_origin origin;
    struct log_point at;
    uint64_t epoch; /* of the record that ends there */
    uint64_t until_ns;
};

struct producer_sync {
    struct table_origin origin; /* this member's own, of which the next two speak */
    uint16_t no_better;
    uint16_t tried; /* in vain, in this round */
    uint64_t next_round_ns;

    bool fetching;
    int peer;
    uint64_t fetch_id;
    uint64_t received;
    struct table_copy fetched;

    uint16_t borrowers;
    struct table_copy lent[MAX_MEMBERS];
};

void producer_sync_tend(struct member *node);
void producer_sync_receive(struct member *node, int peer, const void *bytes, size_t length);
void producer_sync_close(struct member *node);

/* Whether this member's table is partial, and a live peer may be about to supply a better one. */
bool producer_sync_is_awaited(const struct member *node);

#endif
