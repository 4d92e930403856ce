/*
 * Which producer gives way when a table is short of room: the idlest that can. But a user who holds
 * more than half of that kind of room is a hog, and its own producers give way first.
 */
#ifndef BATON_CONSENSUS_PRODUCERS_SHARES_H
#define BATON_CONSENSUS_PRODUCERS_SHARES_H

#include "consensus/producers_table.h"

/* Zero if there is none. */
static inline uint8_t share_hog(const struct share *share)
{
    return share->held[share->suspect] > share->half ? share->suspect : 0;
}

static inline void share_take(struct share *share, uint8_t owner, uint32_t count)
{
    if (owner == 0)
        return;
    share->held[owner] += count;
    if (share->held[owner] > share->half && owner != share->suspect) {
        share->suspect = owner;
        share->suspect_cursor = 0;
    }
}

static inline void share_return(struct share *share, uint8_t owner, uint32_t count)
{
    if (owner != 0)
        share->held[owner] -= count;
}

/* Its room counts against nobody from now on. */
void shares_disown(struct producers_table *table, struct producer *producer);

/* The slot of the producer that gives up room of that kind, which is all taken. */
uint32_t shares_choose(struct producers_table *table, enum room room);

/* That producer is about to leave its place in the order. */
void shares_move_cursors(struct producers_table *table, uint32_t slot);

#endif
