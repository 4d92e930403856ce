/* Rule 15: every member's log keeps what its machines need. */
#include "tests/sim/world.h"

void machine_checks_note(struct ledger_record *record, struct slice payload)
{
    size_t length = slice_length(payload);
    bool has_users =
        record->header.kind == RECORD_CHUNK && record->header.producer == USERS_SNAPSHOT_ID;
    if (record->header.kind == RECORD_COMMAND || has_users) {
        record->payload = sim_allocate(has_users ? sizeof(struct users) : length);
        slice_copy(record->payload, payload);
    } else if (record->header.kind == RECORD_TRIM && length > sizeof(uint64_t)) {
        record->registry = record->payload = sim_allocate(sizeof *record->registry);
        registry_decode(record->payload,
                        slice_part(payload, sizeof(uint64_t), length - sizeof(uint64_t)));
    }
}

static bool has_whole_snapshot(const struct ledger_record *record, const struct machine *machine)
{
    uint64_t bytes = machine->snapshot_bytes;
    for (; record->end.position > machine->from.position; record = record->parent) {
        const struct record *header = &record->header;
        if (header->kind != RECORD_CHUNK || header->producer != machine->snapshot_id)
            continue;
        if (header->sequence + header->length != bytes ||
            record->end.position > machine->snapshot_end)
            return false;
        bytes = header->sequence;
    }
    return bytes == 0 && (record->end.position == 0 || point_is_same(record->end, machine->from));
}

static void check_new_snapshot(struct world *world, const struct ledger_record *record,
                               const struct machine *machine)
{
    if (strcmp(machine->name, CARRIED_NAME) == 0) {
        world->tally.carries++;
        return;
    }
    if (!has_whole_snapshot(record, machine))
        world_fail(world, "a snapshot was closed that is not whole");
    if (machine->number != 0 &&
        !world->ledger.records[machine->snapshot_id % LEDGER_RECORDS].committed)
        world_fail(world, "a snapshot covers entries that the log has lost");
    world->tally.snapshots++;
}

void check_machine_record(struct world *world, const struct ledger_record *record)
{
    const struct registry *registry = record->registry;
    if (registry_find(record->parent->registry, KEY_STORE_NAME) != NULL &&
        registry_find(registry, KEY_STORE_NAME) == NULL)
        world_fail(world, "the machines have gone without a word");
    if (registry_was_lost(registry) && registry_find(registry, SIM_MACHINE_NAME) != NULL)
        world_fail(world, "a lost machine has started empty without a word");
    if (registry_was_lost(registry) && !world->is_stranded)
        world_fail(world, "the machines are called lost, though a recovery had them");
    if (record->header.kind == RECORD_TRIM)
        check_users_record(world, record);
    unsigned number =
        record_has_entries(&record->header) ? record->header.flags >> ENTRY_MACHINE_SHIFT : 0;
    for (const struct machine *machine = registry->machines;
         machine < registry->machines + registry->count; machine++) {
        const struct machine *before = registry_find_id(record->parent->registry, machine->id);
        if (machine->snapshot_id != (before != NULL ? before->snapshot_id : 0))
            check_new_snapshot(world, record, machine);
        number = number == machine->number ? 0 : number;
    }
    if (number != 0)
        world_fail(world, "a proposal for no machine has got in");
}

/* Only by what a power loss would leave it. */
static void check_own_trim(const struct host *host, const struct ledger_record *record)
{
    const struct log *log = host->node->context.log;
    while (record->end.position > log->synced)
        record = record->parent;
    host_require(host, hold_allows(registry_hold(record->registry), log->first),
                 "it has trimmed what a machine needs");
}

/* A recovery may have had no log but one that had yet to reach the end of a snapshot. */
static bool may_be_stranded(const struct world *world)
{
    return world->was_left_partial || world->may_fork;
}

void check_machines(struct host *host)
{
    struct world *world = host->world;
    const struct log *log = host->node->context.log;
    const struct ledger_record *commit = host->observed.known_commit;
    struct observed *observed = &host->observed;
    if (world->model == NULL || world->is_split || commit == NULL)
        return;
    bool has_trimmed = observed->has_first && log->first.position > observed->first.position &&
                       observed->cuts == log->cuts && !log->keep.base_owed && !host->flipped &&
                       !world->wants_drop;
    if (has_trimmed)
        check_own_trim(host, commit);
    observed->has_first = !log->keep.base_owed;
    observed->first = log->first;
    observed->cuts = log->cuts;
    world->tally.restores += observed->generation != host->node->keys.applier.generation &&
                             host->node->keys.applier.source.snapshot_id != 0;
    observed->generation = host->node->keys.applier.generation;
    if (!replica_established(host->node->context.replica) || world->wants_drop)
        return;
    if (!hold_allows(registry_hold(commit->registry), log->first)) {
        host_require(host, may_be_stranded(world), "it leads without what a machine needs");
        world->is_stranded = true;
    } else if (!world->is_stranded) {
        host_require(host,
                     memcmp(log_committed_registry(log), commit->registry,
                            registry_bytes(commit->registry)) == 0,
                     "it leads with another registry than its log has");
    }
}

void machine_checks_note_recovery(struct host *source)
{
    struct world *world = source->world;
    const struct cluster_view *view = source->node->context.view;
    bool had_choice = false;
    FOR_MEMBERS (member, view_live_peers(view) & ~view_flagged(view, BEAT_PARTIAL) &
                             ~view_standing(view, STANDING_FORKED))
        had_choice |= view->beats[member].tail > 0;
    if (log_is_partial(source->node->context.log) && !had_choice)
        world->was_left_partial = world->is_stranded = true;
}

/* Where a disk is full, a trim acts as soon as it is asked for. */
void machine_checks_trimmed(const struct client *client, uint64_t index)
{
    const struct world *world = client->world;
    client_require(client,
                   world->model == NULL || world->settings.retain_bytes != 0 ||
                       world->is_stranded || index < world->asked_oldest ||
                       !world->ledger.tip->registry->count || index > world->ledger.tip->end.index,
                   "an entry that nobody has trimmed is gone");
}

static bool serves_keys(struct world *world)
{
    for (int i = 0; i < SIM_CLIENTS; i++) {
        if (world->clients[i].keys.progressed)
            return true;
    }
    return world->is_stranded;
}

static bool leases_have_ended(struct world *world)
{
    return world->is_stranded || kv_summarise(world->model->store).leases == 0;
}

void machine_checks_demand_service(struct world *world)
{
    world_demand(world, serves_keys, "a healed cluster takes no commands");
    world_demand(world, leases_have_ended, "a lease that nobody renews does not end");
}

static bool stores_have_caught_up(struct world *world)
{
    if (!world_all_caught_up(world))
        return false;
    FOR_MEMBERS (number, world->is_stranded ? 0 : world->ledger.list->members) {
        if (!applier_has(&world->hosts[number].node->keys.applier, world->ledger.tip->end.position))
            return false;
    }
    return true;
}

void machine_checks_audit(struct world *world)
{
    world_demand(world, stores_have_caught_up, "a member's key store does not catch up");
    world_demand(world, users_are_shown_by_all, "a member does not let the users in");
    world->tally.stranded_runs += world->is_stranded;
    FOR_MEMBERS (number, world->is_split || world->is_stranded ? 0 : world->ledger.list->members) {
        const struct host *host = &world->hosts[number];
        host_require(
            host,
            hold_allows(registry_hold(world->ledger.tip->registry), host->node->context.log->first),
            "it has caught up without what a machine needs");
        host_require(host, key_lookups_match(host), "its key store is not what its log adds up to");
    }
}
