/* What must hold of a member after each step, and inside it whenever it calls the fabric. */
#include <inttypes.h>

#include "tests/sim/world.h"

void host_require(const struct host *host, bool holds, const char *otherwise)
{
    if (!holds)
        world_fail(host->world, "host %d: %s", host->number, otherwise);
}

static struct ledger_record *known(const struct host *host, struct log_point end)
{
    struct ledger_record *record = ledger_find(&host->world->ledger, end);
    host_require(host, record != NULL, "its log holds a record that no leader wrote there");
    return record;
}

static void check_one_writer(const struct host *host)
{
    const struct replica *replica = host->node->context.replica;
    int holder = host->world->network.ports[host->number].holder;
    host_require(host,
                 holder == NO_MEMBER ||
                     (replica->role == ROLE_FOLLOWER && holder == replica->grant.writer &&
                      replica->grant.epoch == replica_promise(replica)),
                 "one writer per ring: a grant is open that is not its promised leader's");
    host_require(host, !host->world->network.ports[host->number].source_changed,
                 "it has changed the source of a write in flight");
}

static void check_promise(struct host *host)
{
    const struct replica *replica = host->node->context.replica;
    uint64_t promise = replica_promise(replica);
    host_require(host, promise >= host->observed.promise, "it has forgotten a promise");
    host_require(host, promise <= host->node->context.replica->saved.ceiling,
                 "it has promised above its ceiling");
    host->observed.promise = promise;
}

static void check_new_leader(struct host *host, uint64_t epoch)
{
    struct world *world = host->world;
    struct ledger *ledger = &world->ledger;
    const struct replica *replica = host->node->context.replica;
    struct ledger_record *inherited = known(host, replica->epoch_start);
    bool recovers = replica->recovery_epoch == epoch;
    bool is_sure = !world->may_fork && !world->is_split && !(recovers && host->wiped);
    if (is_sure && !recovers)
        check_vote_majority(host, inherited->list, epoch);
    host_require(host, epoch > host->observed.last_led || !is_sure,
                 "one leader per epoch: an epoch is led a second time, or out of order");
    /* A recovery that its log has confirmed commits with this epoch's start. */
    if (is_sure && !recovers && epoch > ledger->tip_epoch &&
        (inherited->era == ledger_fork_of(inherited)->era || inherited->era == 0))
        host_require(host, ledger_leads_to(ledger->tip, inherited),
                     "no acknowledged entry lost: it leads without a committed record");
    host->observed.last_led = epoch;
    host->observed.tail = replica->epoch_start;
    host->world->tally.epochs++;
}

/* A leader's new records are read from its ring before anybody else can have seen them. */
static void record_appends(struct host *host)
{
    const struct log *log = host->node->context.log;
    struct ledger_record *record = known(host, host->observed.tail);
    while (record->end.position < log->tail.position) {
        struct record header = log_record_at(log, record->end);
        if (header.epoch != host->observed.leading)
            break;
        record = ledger_add(&host->world->ledger, record, &header);
        machine_checks_note(
            record,
            ring_slice(&log->ring, record->parent->end.position + sizeof header, header.length));
        check_recovery_record(host, record);
        if (header.kind == RECORD_LEVEL)
            check_level_record(host, record);
        if (header.kind == RECORD_MEMBERS && !host->world->is_split)
            check_proposal(host, record);
    }
    host->observed.tail = record->end;
}

/* Goes by the log, not by the role: a member can lead and step down again between two looks. */
static void check_leadership(struct host *host)
{
    const struct replica *replica = host->node->context.replica;
    struct span last = history_span_before(&replica->log.history, replica->log.tail.position);
    if (host->observed.appending && host->observed.tail.position < replica->log.tail.position)
        record_appends(host);
    host->observed.appending = replica->role == ROLE_LEADER;
    if (last.epoch == 0 || last.epoch == host->observed.leading ||
        last.epoch != replica_promise(replica) || epoch_owner(last.epoch) != host->index ||
        last.start.chain != replica->epoch_start.chain)
        return;
    host->observed.leading = last.epoch;
    check_new_leader(host, last.epoch);
    record_appends(host);
}

/*
 * Rule 4. A record that is left beyond a gap comes to life if the new leader fills the gap. It
 * cannot fill one that reaches into its own epoch.
 */
static void check_leftovers(const struct host *host)
{
    const struct log *log = host->node->context.log;
    const struct open_grant *grant = &host->node->context.replica->grant;
    uint64_t end = 0;
    for (const struct host *leader = host->world->hosts; leader < host->world->hosts + SIM_MEMBERS;
         leader++) {
        if (leader->node != NULL && leader->index == grant->writer &&
            replica_leading_epoch(leader->node->context.replica) == grant->epoch)
            end = leader->node->context.replica->epoch_start.position + record_size(0);
    }
    end = min_u64(end, min_u64(log->tail.position + log->write_span, log_window_end(log)));
    for (struct log_point at = log->tail; at.position + record_size(0) <= end; at.position += 8) {
        struct record header = log_record_at(log, at);
        host_require(host,
                     header.checksum == 0 ||
                         ledger_find(&host->world->ledger, point_after(at, &header)) == NULL,
                     "it has granted its ring with an earlier writer's record beyond the tail");
    }
}

static void check_log(struct host *host)
{
    struct observed *observed = &host->observed;
    const struct replica *replica = host->node->context.replica;
    struct log_point tail = replica->log.tail;
    if (tail.chain == observed->tail.chain && replica->grant.id == observed->grant_id)
        return;
    const struct ledger_record *end = known(host, tail);
    if (replica->grant.writer != NO_MEMBER && !host->world->may_fork && !host->world->is_split) {
        const struct ledger_record *leaders =
            ledger_latest_of(&host->world->ledger, replica->grant.epoch);
        host_require(host, leaders != NULL && ledger_leads_to(end, leaders),
                     "its log is not a prefix of the log of the leader that it follows");
    }
    if (replica->grant.writer != NO_MEMBER && replica->grant.id != observed->grant_id)
        check_leftovers(host);
    observed->tail = tail;
    observed->grant_id = replica->grant.id;
}

/* A record is committed too early if a leader without it can still be elected. */
static void check_commit(struct host *host, uint64_t led_at_last_look)
{
    struct ledger *ledger = &host->world->ledger;
    const struct replica *replica = host->node->context.replica;
    struct log_point commit = replica->log.commit;
    if (commit.chain == host->observed.commit.chain || host->world->is_split)
        return;
    struct ledger_record *end = known(host, commit);
    host->observed.commit = commit;
    host_require(host, ledger_leads_to(end, known(host, replica->log.tail)),
                 "its commit point is not in its log");
    if (!end->committed && (end->era != ledger->era || !ledger_leads_to(ledger->tip, end)) &&
        !check_other_lineage(host, end))
        return;
    if (!end->committed) {
        ledger->tip_epoch = max_u64(ledger->tip_epoch, replica_promise(replica));
        /* A lone voter can commit, and win its next epoch, between two looks. */
        bool in_last_epoch =
            end->header.epoch == led_at_last_look && led_at_last_look != replica_promise(replica);
        if (replica->role == ROLE_LEADER && replica_promise(replica) == ledger->tip_epoch &&
            !in_last_epoch)
            check_commit_majority(host, end);
    }
    if (!end->committed)
        ledger->cluster_id = replica->log.history.cluster_id;
    const char *wrong = ledger_commit(ledger, end);
    host_require(host, wrong == NULL, wrong);
}

static void note_synced(const struct host *leader)
{
    struct ledger *ledger = &leader->world->ledger;
    const struct replica *replica = leader->node->context.replica;
    uint64_t synced = replica_majority_synced(replica);
    const struct ledger_record *commit = known(leader, replica->log.commit);
    while (commit->committed && synced > replica->epoch_start.position &&
           ledger->synced_index < commit->end.index &&
           ledger->entries[ledger->synced_index + 1]->end.position <= synced)
        ledger->synced_index++;
}

static void check_stored(struct host *host)
{
    const struct replica *replica = host->node->context.replica;
    struct log_point stored = log_stored(&replica->log);
    if (stored.chain == host->observed.stored.chain)
        return;
    host_require(host, ledger_leads_to(known(host, stored), known(host, replica->log.tail)),
                 "its stored point is not in its log");
    host->observed.stored = stored;
}

static void check_trim(const struct host *host)
{
    const struct log *log = host->node->context.log;
    host_require(host, log->first.position <= log->commit.position,
                 "it has trimmed what is not committed");
    host_require(host, log_oldest_index(log) <= log->tail.index + 1,
                 "its next entry would be born trimmed");
}

void check_wipe(struct host *host)
{
    host->observed.promise = 0;
    host->rolled_back_to = 0;
    host->foreign = false;
    host->wipes++;
}

void check_host(struct host *host)
{
    const struct replica *replica = host->node->context.replica;
    uint64_t led_at_last_look = host->observed.appending ? host->observed.leading : 0;
    /* A folder with no id can take a list that outranks its own, and is then like an empty one. */
    uint64_t cluster_id = host->foreign ? member_identity(host->node).cluster_id : 0;
    /* The ledger has no id if the cluster split before its first commit. */
    bool is_ours =
        cluster_id == host->world->ledger.cluster_id || cluster_id == host->heard_from.cluster_id;
    host->foreign &= cluster_id == 0 || !is_ours;
    if (host->foreign)
        return;
    /* With a folder from when it was the only voter, it needs nobody who could tell it. */
    if (host->rolled_back_to != 0 && replica_voters(replica) == member_bit(host->index)) {
        host->world->may_fork = host->world->reckless = true;
        host->rolled_back_to = 0;
    }
    check_recovery_campaign(host);
    check_one_writer(host);
    check_promise(host);
    check_leadership(host);
    check_log(host);
    check_trim(host);
    check_producers(host);
    check_commit(host, led_at_last_look);
    if (replica_established(replica) && !host->world->is_split)
        note_synced(host);
    check_stored(host);
    check_retention(host);
    model_follow(host->world);
    check_machines(host);
    check_users(host);
    check_level(host);
    check_members(host);
    if (replica->saved_standing == STANDING_BLANK)
        host->rolled_back_to = 0;
    bool is_sound = replica->standing == STANDING_SOUND && host->rolled_back_to == 0;
    host->lossy =
        !is_sound || replica_in_doubt(replica) || host->flipped || host->doom >= ENDING_POWER_LOSS;
    host->wiped &= !is_sound;
}
