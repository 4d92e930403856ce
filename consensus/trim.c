/* Trims: proposing one, and how far the disk may follow. */
#include "common/base/invariant.h"
#include "consensus/private/rules.h"

/* An operator may have to ask for a trim as well, before either can commit. */
#define DROP_PATIENCES 30

#define ANY_MACHINE 0 /* no id is zero */

/* Only a recovery can make a leader of a log that had yet to reach the registry. */
bool trim_finds_registry_lost(const struct log *log)
{
    struct recovery recovery = log_recovery(log);
    return log->history.registries.count == 0 && log_lacks_registry(log) && recovery.era != 0 &&
           recovery.position >= log->first.position && !MUTATED("lost-registry-counts-as-empty");
}

bool trim_may_append(const struct replica *replica, const struct registry *registry)
{
    const struct log *log = &replica->log;
    return replica_established(replica) && log->commit.position >= log->history.proposal_end &&
           (!trim_finds_registry_lost(log) || registry_was_lost(registry));
}

bool trim_append(struct replica *replica, uint64_t oldest_index, const struct registry *registry)
{
    const struct log *log = &replica->log;
    if (!trim_may_append(replica, registry))
        return false;
    assert(oldest_index <= log->commit.index + 1);
    struct record record = {.kind = RECORD_TRIM};
    bool has_machines = log_has_machines_level(log);
    struct slice payload = {{(const uint8_t *)&oldest_index, (const uint8_t *)registry},
                            {sizeof oldest_index, has_machines ? registry_bytes(registry) : 0}};
    return replica_append(replica, &record, payload);
}

bool replica_take_trim(struct replica *replica, uint64_t oldest_index, struct proposal *proposal)
{
    const struct log *log = &replica->log;
    if (!replica_established(replica))
        return false;
    if (oldest_index > log->commit.index + 1) {
        *proposal = replica_answer(replica, REPLY_INVALID, log->commit.index + 1);
        return true;
    }
    *proposal = replica_answer(replica, REPLY_OK, log_oldest_index(log));
    if (!trim_append(replica, oldest_index, log_latest_registry(log)))
        return false;
    proposal->awaits = AWAIT_RECORD;
    proposal->until = log->tail.position;
    return true;
}

/* A log that has skipped ahead may lack entries that are kept, and must not trim their copies. */
static uint64_t oldest_agreed(const struct log *log)
{
    return log->history.proposed_level >= MACHINES_LEVEL &&
                   !MUTATED("lacking-entries-count-as-trimmed")
               ? log_untrimmed_index(log)
               : log_oldest_index(log);
}

uint64_t trim_oldest_wanted(const struct replica *replica)
{
    const struct asked_trim *asked = &replica->asked_trim;
    bool holds =
        replica->now_ns < asked->until_ns && asked->retractions == replica->log.retractions;
    return max_u64(holds ? asked->oldest_index : 0, oldest_agreed(&replica->log));
}

void replica_ask_trim(struct replica *replica, uint64_t oldest_index)
{
    const struct log *log = &replica->log;
    if (oldest_index <= log->commit.index + 1 && oldest_index >= trim_oldest_wanted(replica))
        replica->asked_trim = (struct asked_trim){
            oldest_index, replica->now_ns + patience_ns(replica->timeout_ns), log->retractions};
}

/* That machine's, or else the one to give up for it. */
static struct asked_drop *place_of_drop(struct replica *replica, uint64_t machine_id)
{
    struct asked_drop *oldest = replica->asked_drops;
    for (struct asked_drop *asked = oldest; asked < replica->asked_drops + MAX_MACHINES; asked++) {
        if (asked->machine_id == machine_id)
            return asked;
        if (asked->until_ns < oldest->until_ns)
            oldest = asked;
    }
    return oldest;
}

void trim_note_drop(struct replica *replica, uint64_t machine_id)
{
    struct asked_drop *asked = place_of_drop(replica, machine_id);
    asked->machine_id = machine_id;
    asked->until_ns = replica->now_ns + DROP_PATIENCES * patience_ns(replica->timeout_ns);
}

void replica_ask_drop(struct replica *replica, uint64_t machine_id)
{
    struct asked_drop *asked = place_of_drop(replica, machine_id);
    if (replica->now_ns < asked->tell_at_ns || MUTATED("full-disk-keeps-dropped-machine"))
        return;
    trim_note_drop(replica, machine_id);
    asked->tell_at_ns = replica->now_ns + replica->heartbeat_ns;
    struct drop_message message = {{.kind = MESSAGE_DROP}, machine_id};
    FOR_MEMBERS (peer, view_live_peers(replica->view))
        replica_send(replica, peer, &message, sizeof message);
}

/* With ANY_MACHINE, whether one is at all. */
static bool is_being_dropped(const struct replica *replica, uint64_t machine_id)
{
    for (size_t i = 0; i < MAX_MACHINES; i++) {
        const struct asked_drop *asked = &replica->asked_drops[i];
        if (replica->now_ns < asked->until_ns &&
            (machine_id == ANY_MACHINE || asked->machine_id == machine_id))
            return true;
    }
    return false;
}

struct log_hold trim_remaining_hold(const struct replica *replica, const struct registry *registry)
{
    struct log_hold hold = NO_HOLD;
    for (size_t i = 0; i < registry->count; i++) {
        if (!is_being_dropped(replica, registry->machines[i].id))
            hold = hold_both(hold, machine_hold(&registry->machines[i]));
    }
    return hold;
}

uint64_t trim_oldest_to_keep(const struct replica *replica, bool is_full)
{
    const struct cluster_view *view = replica->view;
    const struct log *log = &replica->log;
    uint64_t index = oldest_agreed(log);
    FOR_MEMBERS (member, is_full && replica->standing != STANDING_FORKED ? view->alive : 0) {
        /* In another era, or on another side of a fork, its indexes name other entries. */
        if (view->beats[member].era == view_own_beat(view)->era &&
            view->beats[member].standing != STANDING_FORKED)
            index = max_u64(index, view->beats[member].oldest_index);
    }
    /* Uncommitted records that take no index may follow the last committed entry. */
    return min_u64(index, log->commit.index + (log->commit.position >= log_stored(log).position));
}

/*
 * Rule 15. A snapshot takes the place of what it covers only once its closing record is synced
 * here: a power loss on every member could otherwise leave neither. Later registries can only add
 * machines to that.
 */
static const struct registry_version *durable_registry(const struct log *log)
{
    uint64_t synced = MUTATED("unsynced-snapshot-frees-log") ? UINT64_MAX : log->synced;
    return registries_at(&log->history.registries, min_u64(log->commit.position, synced));
}

static struct log_hold machines_hold(const struct replica *replica, bool is_full)
{
    const struct log *log = &replica->log;
    const struct registries *registries = &log->history.registries;
    const struct registry_version *version = durable_registry(log);
    if (version == NULL && log->first.position > 0 && log->history.proposed_level >= MACHINES_LEVEL)
        return (struct log_hold){0};
    struct log_hold hold = NO_HOLD;
    size_t from = version != NULL ? (size_t)(version - registries->versions) : 0;
    for (size_t i = from; i < registries->count && !MUTATED("trim-ignores-machines"); i++) {
        const struct registry *registry = &registries->versions[i].registry;
        hold = hold_both(hold, is_full ? trim_remaining_hold(replica, registry)
                                       : registry_hold(registry));
    }
    return hold;
}

uint64_t trim_released(const struct replica *replica)
{
    const struct registry_version *version = durable_registry(&replica->log);
    return version != NULL ? version->end : 0;
}

struct log_hold replica_trim_limit(const struct replica *replica, bool is_full)
{
    const struct log *log = &replica->log;
    uint64_t index =
        log->keep.base_owed ? log->keep.void_commit_index : trim_oldest_to_keep(replica, is_full);
    if (index == 0)
        return (struct log_hold){0};
    if (log->keep.base_owed)
        return (struct log_hold){index - 1, UINT64_MAX};
    const struct registry_version *durable = durable_registry(log);
    const struct machine *copies =
        durable != NULL ? registry_find(&durable->registry, CARRIED_NAME) : NULL;
    if (copies != NULL && hold_allows(machine_hold(copies), log->first))
        index = max_u64(index, copies->next_index);
    /* If no entry goes, then only a new registry can have made records needless. */
    uint64_t position =
        index > log->first.index + 1 || (is_full && is_being_dropped(replica, ANY_MACHINE))
            ? log->commit.position
            : trim_released(replica);
    return hold_both((struct log_hold){index - 1, position}, machines_hold(replica, is_full));
}
