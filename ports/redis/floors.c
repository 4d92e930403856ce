#include "ports/redis/floors.h"

#include "ports/redis/state.h"

static bool is_for(const struct producer_floor *way, const struct connection *connection,
                   uint64_t producer)
{
    return way->producer == producer && way->connection_id == connection->id;
}

/* The place of that floor, or else the one to give up for it. A producer is a hash already. */
static struct producer_floor *place_of(const struct connection *connection, uint64_t producer)
{
    struct producer_floor *set =
        connection->redis->floors.sets[((producer >> 32) + connection->id) % FLOOR_SETS];
    struct producer_floor *lowest = set;
    for (struct producer_floor *way = set; way < set + FLOOR_WAYS; way++) {
        if (is_for(way, connection, producer))
            return way;
        if (way->floor.commit.index < lowest->floor.commit.index)
            lowest = way;
    }
    return lowest;
}

/* The epoch comes first, since a recovery can lower the commit. */
static bool raise_to(struct known_commit *date, struct known_commit floor)
{
    bool is_later = floor.epoch == date->epoch || date->index == 0
                        ? floor.index > date->index
                        : floor.index != 0 && (int32_t)(floor.epoch - date->epoch) > 0;
    if (is_later)
        *date = floor;
    return is_later;
}

enum date_scope floors_raise(struct connection *connection, uint64_t producer,
                             struct known_commit *date)
{
    const struct producer_floor *place = place_of(connection, producer);
    raise_to(date, connection->writing.floor.commit);
    return is_for(place, connection, producer) && raise_to(date, place->floor.commit)
               ? DATE_PRODUCER
               : DATE_CONNECTION;
}

/* Whether the gap below a new entry goes down to the floor. Indexes compare only within an era. */
static bool reaches(const struct outcome *outcome, uint16_t gap, const struct floor *floor)
{
    return gap != GAP_TO_DATE && floor->commit.index != 0 && floor->era == outcome->era &&
           floor->commit.index + gap >= outcome->value;
}

void floors_learn(struct connection *connection, uint64_t producer, enum date_scope scope,
                  const struct outcome *outcome)
{
    struct gaps gaps = outcome->gaps;
    if (gaps.producer == GAP_UNKNOWN)
        return;
    struct floor *shared = &connection->writing.floor;
    struct producer_floor *place = place_of(connection, producer);
    struct floor raised = {{outcome->value, (uint32_t)outcome->epoch}, outcome->era};
    if ((gaps.any == GAP_TO_DATE && scope == DATE_CONNECTION) || reaches(outcome, gaps.any, shared))
        *shared = raised;
    else if ((gaps.producer == GAP_TO_DATE && scope != DATE_OWN) ||
             reaches(outcome, gaps.producer, shared) ||
             (is_for(place, connection, producer) &&
              reaches(outcome, gaps.producer, &place->floor)))
        *place = (struct producer_floor){connection->id, producer, raised};
}
