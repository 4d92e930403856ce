#include "consensus/producers_shares.h"

void shares_disown(struct producers_table *table, struct producer *producer)
{
    share_return(&table->shares[ROOM_SLOTS], producer->owner, 1);
    share_return(&table->shares[ROOM_RUNS], producer->owner, producer->run_count);
    share_return(&table->shares[ROOM_SURPLUS], producer->owner, table_surplus(table, producer));
    producer->owner = 0;
}

static void point_at(struct producers_table *table, uint32_t *cursor, uint32_t slot)
{
    *cursor = slot;
    table->producers[slot].has_cursor = slot != 0;
}

void shares_move_cursors(struct producers_table *table, uint32_t slot)
{
    struct producer *producer = &table->producers[slot];
    for (struct share *share = table->shares; share < table->shares + ROOM_KINDS; share++) {
        if (share->cursor == slot)
            point_at(table, &share->cursor, producer->busier);
        if (share->suspect_cursor == slot)
            point_at(table, &share->suspect_cursor, producer->busier);
    }
    producer->has_cursor = false;
}

static bool can_give(const struct producers_table *table, const struct producer *producer,
                     enum room room)
{
    if (room == ROOM_RUNS)
        return producer->run_count > RUNS_PER_PRODUCER;
    return room == ROOM_SLOTS || table_surplus(table, producer) > 0;
}

/* Among those of `owner`, or of anybody if that is zero. Zero if none can. */
static uint32_t idlest_that_can_give(struct producers_table *table, enum room room, uint8_t owner,
                                     uint32_t *cursor)
{
    uint32_t slot = *cursor != 0 ? *cursor : table->idlest;
    for (; slot != 0; slot = table->producers[slot].busier) {
        const struct producer *producer = &table->producers[slot];
        if ((owner == 0 || producer->owner == owner) && can_give(table, producer, room))
            break;
    }
    point_at(table, cursor, slot != 0 ? slot : table->busiest);
    return slot;
}

/* There are more runs than RUNS_PER_PRODUCER for each, so somebody can give, if not the hog. */
uint32_t shares_choose(struct producers_table *table, enum room room)
{
    struct share *share = &table->shares[room];
    uint8_t hog = share_hog(share);
    uint32_t slot = hog != 0 ? idlest_that_can_give(table, room, hog, &share->suspect_cursor) : 0;
    return slot != 0 ? slot : idlest_that_can_give(table, room, 0, &share->cursor);
}
