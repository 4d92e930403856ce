/* Rules 10, 12 and 14: what a recovery may cost, what a member may give up, and feature levels. */
#include "tests/sim/world.h"

uint64_t host_era(const struct host *host)
{
    const struct log *log = host->node->context.log;
    return history_era_at(&log->history, log->commit.position);
}

static struct host *host_in_seat(const struct host *host, int member)
{
    return &host->world
                ->hosts[host_at(&host->node->context.log->history.membership.settled, member)];
}

void check_recovery_campaign(struct host *host)
{
    const struct replica *replica = host->node->context.replica;
    struct world *world = host->world;
    if (!replica_is_recovering_cluster(replica) ||
        host->observed.recovery == replica_promise(replica))
        return;
    host->observed.recovery = replica_promise(replica);
    host->observed.reachable =
        replica->view->alive & ~view_standing(replica->view, STANDING_FORKED);
    /* A recovery is over too soon for faults to find it by themselves. */
    if (one_in(&world->agenda, 2))
        agenda_add(&world->agenda, draw_below(&world->agenda, 4 * world->disk_latency_ns),
                   faults_strike, &world->hosts[world_draw_host(world, world->present)], 0);
}

static void note_voters(struct host *leader, struct ledger_recovery *recovery)
{
    struct world *world = leader->world;
    const struct replica *replica = leader->node->context.replica;
    uint16_t with_past = 0;
    FOR_MEMBERS (member, leader->observed.reachable | replica->votes) {
        if (!has_member(leader->node->context.log->history.membership.settled.members, member))
            continue;
        const struct host *host = host_in_seat(leader, member);
        if (!host->wiped && has_member(replica->votes, member))
            with_past |= member_bit(member);
        if (host->node != NULL && replica_promise(host->node->context.replica) <= recovery->epoch)
            recovery->held[host->number] =
                ledger_find(&world->ledger, host->node->context.log->tail);
    }
    world->may_fork |= !is_majority(with_past, replica_voters(replica));
}

static void note_notice(struct host *leader, struct ledger_record *record)
{
    struct world *world = leader->world;
    struct ledger *ledger = &world->ledger;
    const struct log *log = leader->node->context.log;
    host_require(leader, ledger->recovery_count < LEDGER_RECOVERIES, "no progress: it recovers on");
    struct ledger_recovery *recovery = &ledger->recoveries[ledger->recovery_count++];
    struct list latest = list_of(&log->history.membership.latest);
    struct list *list = ledger_find_list(ledger, &latest);
    *recovery = (struct ledger_recovery){
        .era = history_era_at(&log->history, record->end.position),
        .epoch = record->header.epoch,
        .is_stale = list == NULL || !ledger_is_in_force(ledger, list),
    };
    record->recovery = recovery;
    record->list = list != NULL ? list : record->list;
    note_voters(leader, recovery);
    /* With no log at all, it draws another cluster id. */
    world->may_fork |= record->parent->end.position == 0;
    world->data_destroyed = true;
    world->tally.recoveries_begun++;
}

static bool has_synced(const struct host *host, const struct ledger_record *record)
{
    /* What a member said a while ago cannot be told if it has since moved on. */
    if (host->node == NULL || host->observed.promise > record->header.epoch || host->wipes > 0)
        return true;
    const struct log *log = host->node->context.log;
    return log->synced >= record->end.position && log_last_epoch(log) == record->header.epoch;
}

static bool has_new_recovery(const struct ledger_record *end)
{
    for (; !end->was_committed; end = end->parent) {
        if (end->header.kind == RECORD_RECOVERED)
            return true;
    }
    return false;
}

static bool is_recovering(const struct host *leader, const struct ledger_record *record)
{
    const struct log *log = leader->node->context.log;
    struct recovery recovery = log_recovery(log);
    return log->commit.position < recovery_end(&recovery) && has_new_recovery(record) &&
           !leader->world->is_split;
}

void check_recovery_record(struct host *leader, struct ledger_record *record)
{
    struct world *world = leader->world;
    const struct ledger_record *notice = record->parent;
    if (record->header.kind == RECORD_EPOCH_START && record->header.length > 0)
        note_notice(leader, record);
    if (record->header.kind == RECORD_EPOCH_START && record->header.length > 0)
        machine_checks_note_recovery(leader);
    if (record->header.kind != RECORD_RECOVERED) {
        host_require(leader,
                     notice->recovery == NULL || notice->header.kind == RECORD_RECOVERED ||
                         notice->committed,
                     "its log goes on from the notice of a recovery that has not committed");
        host_require(leader, !record_has_entries(&record->header) || !is_recovering(leader, record),
                     "it takes entries before its log's recovery has committed");
        return;
    }
    uint16_t synced = 0;
    FOR_MEMBERS (number, notice->list->voters)
        synced |= has_synced(&world->hosts[number], notice) ? member_bit(number) : 0;
    host_require(leader, notice->recovery->is_stale || is_majority(synced, notice->list->voters),
                 "it has confirmed a recovery that no majority has synced");
    record->recovery = notice->recovery;
    record->era = notice->recovery->era;
    /* It speaks for members that have been removed, while the others may go on. */
    world->is_split |=
        notice->recovery->is_stale || !ledger_is_in_force(&world->ledger, notice->list);
}

static bool nobody_held(const struct ledger_recovery *recovery, const struct ledger_record *lost)
{
    for (int number = 0; number < SIM_HOSTS; number++) {
        if (recovery->held[number] != NULL && ledger_leads_to(lost, recovery->held[number]))
            return false;
    }
    return true;
}

/* Whether a recovery on the way to `end` came after `lost`, and could not have saved it. */
static bool is_excused(const struct world *world, const struct ledger_record *end,
                       const struct ledger_record *lost, bool was_synced)
{
    for (; !end->committed; end = end->parent) {
        if (end->header.kind == RECORD_RECOVERED &&
            (end->recovery->epoch > lost->header.epoch || world->may_fork) &&
            (!was_synced || nobody_held(end->recovery, lost)))
            return true;
    }
    return false;
}

static void commit_recovery(struct host *host, struct ledger_record *end)
{
    struct world *world = host->world;
    struct ledger *ledger = &world->ledger;
    const struct ledger_record *fork = ledger_fork_of(end);
    if (fork->end.index < ledger->synced_index)
        host_require(host, is_excused(world, end, ledger->entries[fork->end.index + 1], true),
                     "an entry that a majority synced is lost, though a recovery could reach it");
    if (fork != ledger->tip)
        host_require(host, is_excused(world, end, ledger->tip, false),
                     "no acknowledged entry lost: a recovery has overruled what came after it");
    world->is_split |= !ledger_is_in_force(ledger, end->list);
    ledger_retract(ledger, fork);
    world->tally.recoveries++;
}

bool check_other_lineage(struct host *host, struct ledger_record *end)
{
    struct world *world = host->world;
    const struct ledger *ledger = &world->ledger;
    if (has_new_recovery(end)) {
        commit_recovery(host, end);
        return !world->is_split;
    }
    /* A member may not have heard of a recovery yet, and a deposed leader may hear late. */
    if (end->was_committed || (end->era != ledger->era &&
                               end->header.epoch < ledger->tip->header.epoch && !world->may_fork))
        return false;
    world->is_split |= world->may_fork;
    return !world->is_split;
}

static bool is_on_path(const struct ledger_record *record, const struct ledger_record *end)
{
    while (end->end.position > record->end.position)
        end = end->parent;
    return end == record;
}

/* Whether the log of the leader to which it has turned has a recovery that it must accept. */
static bool follows_a_recovery(const struct host *host, const struct ledger_record *known)
{
    const struct ledger_record *end =
        ledger_latest_of(&host->world->ledger, replica_promise(host->node->context.replica));
    /* A recovery on a stale list also counts once the cluster has gone on under the later one. */
    uint64_t adopted = member_configuration(host->node)->era_after;
    for (; end != NULL && !is_on_path(end, known); end = end->parent) {
        if (end->header.kind == RECORD_RECOVERED)
            return max_u64(end->list->version, adopted) >= known->list->version;
    }
    return false;
}

/*
 * Rule 15: it starts again for a recovery that has all of its log, and has no majority without it.
 * The scenario "spared-follower" holds the leader to its word on the latter.
 */
static bool restarts_for_a_recovery(const struct host *host, const struct ledger_record *known)
{
    const struct log *log = host->node->context.log;
    const struct ledger_record *end = ledger_latest_of(&host->world->ledger, log_promise(log));
    return end != NULL && end->recovery != NULL && is_on_path(known, end) && log->keep.base_owed &&
           !hold_allows(registry_hold(end->registry), host->observed.first);
}

/* The source of a recovery gives up what it cannot read before it writes the recovery's notice. */
static bool ends_at_accepted_damage(const struct host *host, const struct ledger_record *known)
{
    struct log_point end = host->node->context.log->tail;
    while (known->parent->end.position > end.position)
        known = known->parent;
    bool is_bad = false;
    for (size_t i = 0; i < host->planted_count; i++)
        is_bad |= host->planted[i] >= end.position && host->planted[i] < known->end.position;
    return is_bad && host->node->context.replica->order.until_ns != 0 &&
           end.index >= host->world->shown_last;
}

/* Rule 12. This holds whatever the operator has done, and even once the cluster has split. */
void check_retention(struct host *host)
{
    struct world *world = host->world;
    struct observed *observed = &host->observed;
    const struct replica *replica = host->node->context.replica;
    const struct ledger_record *known = observed->known_commit;
    /* Members with no commits dispute over which of them knows the cluster's id, until a grant. */
    bool has_no_commits = replica->standing != STANDING_FORKED &&
                          replica->log.commit.position == replica->log.first.position;
    host_require(host,
                 world->may_fork || world->is_split || has_no_commits || replica_may_serve(replica),
                 "it takes its log for forked, though nothing can have forked it");
    host_require(host, replica->log.commit.position <= log_rank(&replica->log).tail,
                 "its commit rests on the notice of a recovery");
    if (known != NULL && known->end.chain == replica->log.commit.chain)
        return;
    struct ledger_record *commit = ledger_find(&world->ledger, replica->log.commit);
    bool skips = replica->log.keep.base_owed && known != NULL &&
                 replica->log.first.position >= known->end.position;
    if (known != NULL && commit != NULL && !skips && !is_on_path(known, commit)) {
        host_require(host,
                     follows_a_recovery(host, known) || restarts_for_a_recovery(host, known) ||
                         ends_at_accepted_damage(host, known),
                     "it has given up what it knew to be committed, and no recovery explains that");
        host_require(host, host->node->context.replica->saved.standing != STANDING_SOUND,
                     "it has given up what it acknowledged, and is still sound");
        world->tally.set_aside++;
    }
    observed->known_commit = commit;
}

void check_level(struct host *host)
{
    const struct log *log = host->node->context.log;
    const struct ledger_record *commit = host->observed.known_commit;
    host_require(host, log->history.proposed_level <= host->level,
                 "it runs at a feature level that it does not know");
    host_require(host,
                 commit == NULL || commit->end.chain != log->commit.chain ||
                     history_level(&log->history, log->commit.position) >= commit->level,
                 "it has forgotten the feature level in force");
    host_require(
        host, log_latest_registry(log)->count == 0 || log->history.proposed_level >= MACHINES_LEVEL,
        "it has machines below their feature level");
}

void check_level_record(struct host *leader, struct ledger_record *record)
{
    struct world *world = leader->world;
    uint64_t level = leader->node->context.log->history.proposed_level;
    FOR_MEMBERS (number, record->list->members)
        host_require(leader, world->hosts[number].highest_level_run >= level || world->is_split,
                     "it has raised the feature level above one that a member knows");
    record->level = level;
    world->tally.levels_raised++;
}
