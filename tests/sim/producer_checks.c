/* Members' tables of producers, compared with what the ledger's records add up to. */
#include <stdlib.h>

#include "tests/sim/world.h"

/* Comparing takes as long as the log is, so of the ordinary steps only one in this many is. */
#define COMPARISON_ODDS 32

static void take_in(struct producers_table *table, const struct ledger_record *end, uint64_t start)
{
    static const struct ledger_record *path[LEDGER_RECORDS];
    size_t count = 0;
    for (; end->end.index > start; end = end->parent)
        path[count++] = end;
    while (count > 0) {
        const struct ledger_record *record = path[--count];
        const struct record *header = &record->header;
        if (record_has_entries(header))
            table_apply(table, &(struct stretch){header->producer, header->sequence,
                                                 record->parent->end.index + 1, 1,
                                                 (uint8_t)header->flags, header->user, 0});
    }
}

static uint64_t digest(const struct producers_table *table)
{
    size_t length = 0;
    void *bytes = table_encode(table, (struct table_origin){0}, (struct log_point){0}, &length);
    uint64_t sum = checksum_of(bytes, length, 0);
    free(bytes);
    return sum;
}

/* The reference has seen no cut, restart or checkpoint, and so all members agree with each other.
 */
static void compare_with_ledger(const struct host *host)
{
    const struct log *log = host->node->context.log;
    const struct ledger_record *end = ledger_find(&host->world->ledger, log->tail);
    struct producers_table reference;
    if (end == NULL || !table_open(&reference, host->world->settings.max_producers, 1))
        world_fail(host->world, "cannot work out a table of producers");
    table_restart(&reference, log->producers.origin.start);
    take_in(&reference, end, log->producers.origin.start);
    bool agrees = digest(&reference) == digest(&log->producers.tail);
    table_close(&reference);
    host_require(host, agrees, "its table of producers is not what its log adds up to");
}

static void check_memory(struct host *host)
{
    struct world *world = host->world;
    const struct log *log = host->node->context.log;
    struct table_origin origin = log->producers.origin;
    bool is_lost = origin.start != 0 && !origin.partial;
    world->ledger.table_lost |= is_lost;
    /* It never saw what lies before a checkpoint, and a full disk trims before it saves. */
    host->may_forget |= log->keep.base_owed && log->first.index > 0;
    if (world->data_destroyed || world->tally.recoveries > 0 || !world->roomy_disks)
        return;
    host_require(host, origin.start == 0 || host->may_forget,
                 "it has forgotten producers without need");
    host_require(host, !is_lost || world->change_gap_ns != 0,
                 "all have forgotten producers, although no member has lost anything");
}

void check_producers(struct host *host)
{
    const struct log *log = host->node->context.log;
    struct observed *observed = &host->observed;
    check_memory(host);
    uint64_t upsets = 1 + log->cuts + log->producers.origin.start;
    if (upsets != observed->table_upsets ||
        (log->tail.chain != observed->table_chain && log->tail.chain % COMPARISON_ODDS == 0))
        compare_with_ledger(host);
    observed->table_upsets = upsets;
    observed->table_chain = log->tail.chain;
}

bool producers_agree(struct world *world)
{
    const struct table_origin *first = NULL;
    FOR_MEMBERS (number, world->ledger.list->members) {
        const struct member *node = world->hosts[number].node;
        if (node == NULL)
            return false;
        const struct table_origin *origin = &node->context.log->producers.origin;
        first = first != NULL ? first : origin;
        if (origin->partial || origin->start != first->start)
            return false;
    }
    return true;
}
