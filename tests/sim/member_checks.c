/* Rule 11: what must hold of a member's lists, and of the majorities that it counts. */
#include "tests/sim/world.h"

/* Goes by the ring's bytes, since a member need not have looked at what was written there. */
static bool holds(const struct host *host, const struct ledger_record *record)
{
    const struct log *log = host->node->context.log;
    if (log->tail.position >= record->end.position) {
        const struct ledger_record *tail = ledger_find(&host->world->ledger, log->tail);
        return tail == NULL || ledger_leads_to(record, tail);
    }
    return log_record_at(log, record->parent->end).checksum == record->header.checksum;
}

/* What a member said a while ago cannot be told if it has since lost its state or moved on. */
static bool is_beyond_telling(const struct host *host)
{
    if (host->node == NULL || host->wiped)
        return true;
    const struct replica *replica = host->node->context.replica;
    return replica->standing != STANDING_SOUND ||
           replica_promise(replica) > host->world->ledger.tip_epoch;
}

void check_commit_majority(const struct host *leader, const struct ledger_record *end)
{
    struct world *world = leader->world;
    const struct replica *replica = leader->node->context.replica;
    const struct list *latest = ledger_find(&world->ledger, replica->log.tail)->list;
    host_require(leader, end->header.epoch == replica_promise(replica),
                 "it has committed an older epoch's record before one of its own");
    uint16_t holders = 0;
    FOR_MEMBERS (number, latest->voters | end->list->voters) {
        const struct host *host = &world->hosts[number];
        if (is_beyond_telling(host) || holds(host, end))
            holders |= member_bit(number);
    }
    /* It may have appended the latest list since. */
    host_require(leader,
                 is_majority(holders, latest->voters) || is_majority(holders, end->list->voters),
                 "it has committed what no majority of its voters holds");
}

void check_vote_majority(const struct host *leader, const struct list *list, uint64_t epoch)
{
    uint16_t promised = 0;
    FOR_MEMBERS (number, list->voters) {
        const struct host *host = &leader->world->hosts[number];
        if (host->observed.promise >= epoch || host->wipes > 0)
            promised |= member_bit(number);
    }
    host_require(leader, is_majority(promised, list->voters),
                 "it leads without the promises of a majority of its voters");
}

void check_proposal(struct host *leader, struct ledger_record *record)
{
    struct world *world = leader->world;
    uint8_t bytes[CONFIGURATION_MAX_BYTES];
    struct configuration configuration;
    ring_read(&leader->node->context.log->ring,
              record->parent->end.position + sizeof record->header, bytes, record->header.length);
    host_require(leader, configuration_decode(&configuration, bytes, record->header.length),
                 "its list of members cannot be read");
    struct list list = list_of(&configuration);
    host_require(leader, list_is_one_step(record->list, &list),
                 "lists form one sequence: this one is not one step from the one before");
    record->list = ledger_add_list(&world->ledger, &list);
    operator_note_proposal(leader, record->list);
}

static void check_lists(struct host *host, const struct list *in_log)
{
    const struct membership *membership = &host->node->context.log->history.membership;
    struct list settled = list_of(&membership->settled);
    struct list latest = list_of(&membership->latest);
    host_require(host, ledger_has_committed(&host->world->ledger, &settled),
                 "it takes a list of members for committed that is not");
    bool is_ahead = in_log->version > settled.version;
    host_require(host, list_equals(&latest, is_ahead ? in_log : &settled),
                 "it counts by another list of members than the latest in its log");
    if (has_member(settled.members, host->number))
        host->since = settled.since[host->number];
}

/* Until the checkpoint is on disk, the saved list is all that a restart would have. */
static void check_saved_list(const struct host *host)
{
    const struct replica *replica = host->node->context.replica;
    const struct list *skipped = ledger_find(&host->world->ledger, replica->log.first)->list;
    host_require(host,
                 replica->log.first.position == 0 ||
                     skipped->version <= host->node->context.replica->saved.configuration.version,
                 "it has taken a checkpoint, but not saved the list of members that goes with it");
}

void check_members(struct host *host)
{
    const struct member *node = host->node;
    const struct ledger *ledger = &host->world->ledger;
    const struct membership *membership = &node->context.log->history.membership;
    struct observed *observed = &host->observed;
    if (host->world->is_split || membership->settled.version == 0)
        return;
    uint64_t changes = node->context.log->history.changes + membership->settled.version;
    if (changes != observed->changes)
        check_lists(host, ledger_find(&host->world->ledger, node->context.log->tail)->list);
    observed->changes = changes;
    if (node->context.log->keep.base_owed)
        check_saved_list(host);
    host_require(host,
                 !node->context.replica->claims.removed ||
                     ledger->list->since[host->number] != host->since,
                 "it stops as removed, but its removal has not committed");
}
