#include "ports/redis/dates.h"

#include "ports/redis/connection.h"

#define DATE_SETS 512
#define DATE_WAYS 8

/* A safe date for the commands of one producer only. Losing it is safe. */
struct producer_date {
    uint64_t connection_id;
    uint64_t producer;
    struct safe_date safe;
};

static struct producer_date sets[DATE_SETS][DATE_WAYS];

static bool is_for(const struct producer_date *way, const struct connection *connection,
                   uint64_t producer)
{
    return way->producer == producer && way->connection_id == connection->id;
}

/* The place of that date, or else the one to give up for it. A producer is a hash already. */
static struct producer_date *place_of(const struct connection *connection, uint64_t producer)
{
    struct producer_date *set = sets[((producer >> 32) + connection->id) % DATE_SETS];
    struct producer_date *lowest = set;
    for (struct producer_date *way = set; way < set + DATE_WAYS; way++) {
        if (is_for(way, connection, producer))
            return way;
        if (way->safe.commit.index < lowest->safe.commit.index)
            lowest = way;
    }
    return lowest;
}

/* The epoch comes first, since a recovery can lower the commit. */
static bool raise_to(struct known_commit *date, struct known_commit safe)
{
    bool is_later = safe.epoch == date->epoch || date->index == 0
                        ? safe.index > date->index
                        : safe.index != 0 && (int32_t)(safe.epoch - date->epoch) > 0;
    if (is_later)
        *date = safe;
    return is_later;
}

enum date_scope dates_raise(struct connection *connection, uint64_t producer,
                            struct known_commit *date)
{
    const struct producer_date *place = place_of(connection, producer);
    raise_to(date, connection->writing.safe_date.commit);
    return is_for(place, connection, producer) && raise_to(date, place->safe.commit)
               ? DATE_PRODUCER
               : DATE_CONNECTION;
}

/* Whether the gap below a new entry goes down to that date. Indexes compare only within an era. */
static bool reaches(const struct reply *outcome, uint16_t gap, const struct safe_date *safe)
{
    return gap != GAP_TO_DATE && safe->commit.index != 0 && safe->era == outcome->era &&
           safe->commit.index + gap >= outcome->value;
}

void dates_learn(struct connection *connection, uint64_t producer, enum date_scope scope,
                 const struct reply *outcome)
{
    struct gaps gaps = outcome->gaps;
    if (gaps.producer == GAP_UNKNOWN)
        return;
    struct safe_date *shared = &connection->writing.safe_date;
    struct producer_date *place = place_of(connection, producer);
    struct safe_date raised = {{.index = outcome->value, .epoch = (uint32_t)outcome->epoch},
                               outcome->era};
    if ((gaps.any == GAP_TO_DATE && scope == DATE_CONNECTION) || reaches(outcome, gaps.any, shared))
        *shared = raised;
    else if ((gaps.producer == GAP_TO_DATE && scope != DATE_OWN) ||
             reaches(outcome, gaps.producer, shared) ||
             (is_for(place, connection, producer) && reaches(outcome, gaps.producer, &place->safe)))
        *place = (struct producer_date){connection->id, producer, raised};
}
