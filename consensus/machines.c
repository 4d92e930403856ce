#include "consensus/machines.h"

#include "common/base/invariant.h"
#include "consensus/private/rules.h"

enum reply_status replica_allows_machines(const struct replica *replica)
{
    if (replica_established(replica) && log_has_machines_level(&replica->log))
        return REPLY_OK;
    bool is_near = replica->log.history.proposed_level >= MACHINES_LEVEL ||
                   level_known_to_all(replica) >= MACHINES_LEVEL;
    return is_near ? REPLY_RETRY : REPLY_REFUSED;
}

bool replica_append_registry(struct replica *replica, const struct registry *registry)
{
    const struct log *log = &replica->log;
    assert(log_has_machines_level(log));
    return trim_append(replica, log_untrimmed_index(log), registry);
}

bool replica_append_snapshot(struct replica *replica, uint64_t id, struct slice chunk,
                             const struct registry *registry)
{
    uint64_t bytes =
        record_size(slice_length(chunk)) + record_size(sizeof(uint64_t) + registry_bytes(registry));
    if (!trim_may_append(replica, registry) || !replicate_make_room(replica, bytes))
        return false;
    replica_add(replica, &(struct record){.kind = RECORD_CHUNK, .producer = id}, chunk);
    return replica_append_registry(replica, registry);
}

static void append_stand_in(struct replica *replica)
{
    struct machine stand_in = {.id = replica->io.random(replica->io.context) | 1,
                               .flags = MACHINE_STANDS_FOR_LOST,
                               .name = KEY_STORE_NAME};
    if (replica_append_registry(replica, &(struct registry){.count = 1, .machines = {stand_in}}))
        NOTE(replica, "the recovery took a log that lacks the list of machines: all are lost, "
                      "and so are any users");
}

/*
 * An elected leader has every committed record from its log's start, and the latest registry lies
 * behind all that it holds. So one that has seen none knows that there are no machines. A follower
 * does not, after it has skipped ahead or a recovery has cut its log. So each epoch has the
 * registry, and keeps it.
 */
void replica_restate_registry(struct replica *replica)
{
    const struct log *log = &replica->log;
    uint64_t outdated = max_u64(replica->epoch_start.position, log->first.position);
    outdated = max_u64(outdated, log->history.level_end);
    if (!log_has_machines_level(log))
        return;
    if (trim_finds_registry_lost(log))
        append_stand_in(replica);
    else if (log->history.registries.count == 0 || log->history.proposal_end <= outdated)
        replica_append_registry(replica, log_latest_registry(log));
}

/* A failover can keep the first parts alone, but then an epoch starts behind them. */
bool replica_append_command(struct replica *replica, struct record record, struct slice command)
{
    uint64_t most = replica->max_entry_bytes & ~(uint64_t)7;
    size_t length = slice_length(command);
    if (!replicate_make_room(replica, align8(length) + (length / most + 1) * sizeof record))
        return false;
    record.kind = RECORD_COMMAND;
    for (size_t offset = 0; offset < length; offset += most) {
        record.flags = length - offset > most ? RECORD_GOES_ON : 0;
        replica_add(replica, &record, slice_part(command, offset, min_u64(most, length - offset)));
    }
    return true;
}

bool replica_append_bulk(struct replica *replica, struct record record, struct slice payload)
{
    if (!replicate_make_room(replica, record_size(slice_length(payload))))
        return false;
    replica_add(replica, &record, payload);
    return true;
}

struct proposal replica_await_tail(const struct replica *replica, uint64_t value)
{
    struct proposal proposal = replica_answer(replica, REPLY_OK, value);
    proposal.awaits = AWAIT_RECORD;
    proposal.until = replica->log.tail.position;
    return proposal;
}

/* A recovery gives positions out again, so one from before it dates nothing. */
uint64_t replica_command_date(const struct replica *replica, const struct append_body *body)
{
    const struct log *log = &replica->log;
    struct recovery recovery = log_recovery(log);
    uint32_t epochs_ago = (uint32_t)replica_promise(replica) - body->since_epoch;
    bool is_older = recovery.era != 0 && epochs_ago > replica_promise(replica) - recovery.epoch;
    return is_older || body->since > log->tail.position ? 0 : body->since;
}
