/*
 * The course of one run. Chaos first. Then a majority alone is healed, and must make progress.
 * Then all is healed, every member must catch up, and every log is read back.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/world.h"

/* Long enough for several members in turn to find that they cannot commit, and make way. */
#define DEADLINE_TIMEOUTS 1000

void world_trace(struct world *world, const char *format, ...)
{
    if (!world->verbose)
        return;
    va_list arguments;
    va_start(arguments, format);
    printf("%10.3f ms  ", (double)world->agenda.now_ns / (double)MILLISECOND);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static void describe_host(const struct host *host)
{
    if (host->node == NULL) {
        printf("  host %d is %s\n", host->number, host->removed ? "removed" : "down");
        return;
    }
    const struct replica *replica = host->node->context.replica;
    const struct log *log = &replica->log;
    const struct membership *lists = &host->node->context.log->history.membership;
    printf(
        "  host %d: lists %u %#x, %u %#x, voters %#x; role %d, standing %d, era %" PRIu64
        ", promise %" PRIu64 ", backs %d, writer %d, hears %#x; first %" PRIu64 ", commit %" PRIu64
        ", synced %" PRIu64 ", stored %" PRIu64 ", tail %" PRIu64 " in epoch %" PRIu64 "\n",
        host->number, lists->settled.version, hosts_of(&lists->settled, lists->settled.members),
        lists->latest.version, hosts_of(&lists->latest, lists->latest.members),
        hosts_of(&lists->latest, lists->latest.voters), replica->role, replica->standing,
        host_era(host), replica_promise(replica), epoch_owner(view_own_beat(replica->view)->backs),
        replica_writer(replica), replica->view->alive, log->first.position, log->commit.position,
        log->synced, log_stored(log).position, log->tail.position, log_last_epoch(log));
}

_Noreturn void world_fail(const struct world *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("VIOLATION in seed %" PRIu64 ": ", world->seed);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
    if (world->scenario != NULL)
        printf("  in the scenario %s\n", world->scenario);
    FOR_MEMBERS (i, world->present)
        describe_host(&world->hosts[i]);
    (void)fflush(stdout);
    _Exit(EXIT_FAILURE);
}

/* Odds for something that half of all seeds never see. */
static uint64_t draw_odds(struct agenda *agenda, uint64_t best)
{
    return one_in(agenda, 2) ? 0 : draw_scale(agenda, best, 6);
}

static void draw_cluster(struct world *world)
{
    static const int sizes[] = {1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 5, 5, 6, 7};
    struct agenda *agenda = &world->agenda;
    world->size = sizes[draw_below(agenda, sizeof sizes / sizeof *sizes)];
    world->settings.durable = one_in(agenda, 2);
    world->settings.heartbeat_ns = MILLISECOND;
    world->settings.timeout_ns = draw_between(agenda, 3, 6) * MILLISECOND;
    world->settings.max_entry_bytes = draw_scale(agenda, 16, 4);
    world->settings.max_command_bytes = MODEL_COMMAND_BYTES;
    world->settings.max_producers =
        one_in(agenda, 2) ? SIM_MANY_PRODUCERS : 1U << draw_below(agenda, 4);
    world->settings.retain_bytes = one_in(agenda, 3) ? draw_scale(agenda, 1000, 4) : 0;
    world->segment_bytes = draw_scale(agenda, 250, 7);
    world->disk_latency_ns = draw_scale(agenda, 20 * MICROSECOND, 7);
    world->think_ns = draw_scale(agenda, 500 * MICROSECOND, 4);
    world->burst = draw_scale(agenda, 1, 3);
    world->trim_odds = draw_odds(agenda, 10);
    world->forgers = one_in(agenda, 3);
}

/* Each seed has only some kinds of fault, so that none is always drowned out by the others. */
static struct weather draw_faults(struct world *world)
{
    struct agenda *agenda = &world->agenda;
    world->reckless = one_in(agenda, 3);
    world->fault_gap_ns = draw_scale(agenda, MILLISECOND, 4);
    world->inner_pause_odds = draw_odds(agenda, 30);
    for (enum fault fault = 0; fault < FAULTS; fault++)
        world->weights[fault] = one_in(agenda, 2) ? 0 : draw_scale(agenda, 2, 3);
    world->weights[FAULT_BLACKOUT] /= world->reckless ? 1 : 3;
    world->weights[FAULT_FOREIGN_FOLDER] /= 3;
    if (world->reckless)
        world->weights[FAULT_RECOVER] = draw_scale(agenda, 8, 3);

    struct weather weather = {.latency_ns = draw_scale(agenda, 5 * MICROSECOND, 6)};
    weather.late_odds = draw_odds(agenda, 10);
    weather.late_ns = draw_scale(agenda, MILLISECOND, 5);
    weather.lost_completion_odds = draw_odds(agenda, 10);
    weather.torn_beat_odds = draw_odds(agenda, 10);
    weather.refusal_odds = draw_odds(agenda, 5);
    weather.queue_messages = draw_scale(agenda, 8, 4);
    return weather;
}

struct world *world_open(uint64_t seed, bool verbose)
{
    static struct world one;
    struct world *world = memset(&one, 0, sizeof one);
    world->seed = seed;
    world->verbose = verbose;
    world->agenda.random = checksum_of(&seed, sizeof seed, 0);
    draw_cluster(world);
    network_init(&world->network, &world->agenda, draw_faults(world));
    return world;
}

/* A record has room for a registry of three machines, and not for the longest command. */
void world_add_machines(struct world *world)
{
    struct agenda *agenda = &world->agenda;
    struct member_settings *settings = &world->settings;
    settings->max_entry_bytes = draw_between(agenda, 472, 520);
    /* Above a snapshot's own headers and registries, or each would make the next due. */
    settings->snapshot_gap_bytes = max_u64(draw_scale(agenda, 1000, 4), 1600);
    settings->kv_limit_bytes = one_in(agenda, 8) ? draw_scale(agenda, 2000, 2) : GIB;
    settings->kv_history_bytes = draw_scale(agenda, 200, 5);
    settings->kv_page_bytes = 300;
    world->machine_odds = draw_odds(agenda, 3);
    world->append_odds = draw_scale(agenda, 2, 4);
    world->model = sim_allocate(sizeof *world->model);
    world->tally.machine_runs++;
}

void world_begin(struct world *world)
{
    struct agenda *agenda = &world->agenda;
    world->network.context = world;
    world->network.on_mail = host_on_mail;
    world->network.on_call = host_on_call;
    ledger_init(&world->ledger, (uint16_t)(member_bit(world->size) - 1));
    model_follow(world);
    world->healthy = ALL_HOSTS;
    world_trace(world, "%d members, durability %s%s", world->size,
                world->settings.durable ? "disk" : "memory", world->reckless ? ", reckless" : "");

    for (int i = 0; i < world->size; i++) {
        host_init(&world->hosts[i], world, i);
        agenda_add(agenda, draw_below(agenda, 3 * MILLISECOND), host_start, &world->hosts[i], 0);
    }
    for (int i = 0; i < SIM_CLIENTS; i++)
        client_start(&world->clients[i], world, i);
    agenda_add(agenda, 0, links_meet, world, 0);
    agenda_add(agenda, 0, operator_turn, world, 0);
    agenda_add(agenda, draw_below(agenda, 20 * MILLISECOND), faults_inject, world, 0);
}

static bool run_until(struct world *world, bool (*holds)(struct world *world), uint64_t timeouts)
{
    uint64_t deadline_ns = world->agenda.now_ns + timeouts * world->settings.timeout_ns;
    while (!holds(world) && !world->is_split) {
        if (world->agenda.now_ns >= deadline_ns)
            return false;
        agenda_run(&world->agenda, MILLISECOND);
    }
    return true;
}

void world_demand(struct world *world, bool (*holds)(struct world *world), const char *what)
{
    if (!run_until(world, holds, DEADLINE_TIMEOUTS))
        world_fail(world, "no progress: %s", what);
}

void world_heal(struct world *world, enum phase phase, uint16_t hosts)
{
    world_trace(world, "healing %#x", hosts);
    world->change.kind = 0;
    world->phase = phase;
    for (int i = 0; i < SIM_CLIENTS; i++) {
        world->clients[i].appends_from = world->ledger.sequences + 1;
        world->clients[i].keys.progressed = false;
        world->clients[i].progressed = world->clients[i].read_after_progress = false;
    }
    faults_heal(world, hosts);
}

bool world_serves_clients(struct world *world)
{
    for (int i = 0; i < SIM_CLIENTS; i++) {
        const struct client *client = &world->clients[i];
        if (client->read_after_progress)
            return true;
    }
    return false;
}

int world_draw_host(struct world *world, uint16_t hosts)
{
    int number = next_member(hosts, NO_MEMBER);
    for (uint64_t i = draw_below(&world->agenda, (uint64_t)__builtin_popcount(hosts)); i > 0; i--)
        number = next_member(hosts, number);
    return number;
}

uint16_t world_sound_hosts(const struct world *world)
{
    uint16_t sound = 0;
    FOR_MEMBERS (number, world->present) {
        if (!world->hosts[number].lossy)
            sound |= member_bit(number);
    }
    return sound;
}

/* Sound hosts that are just a majority of every list in force, or nobody if there are none. */
static uint16_t draw_sound_majority(struct world *world)
{
    uint16_t chosen = world_sound_hosts(world);
    if (!ledger_is_majority_of_all(&world->ledger, chosen))
        return 0;
    for (uint16_t rest = chosen; rest != 0;) {
        int number = world_draw_host(world, rest);
        rest = without_member(rest, number);
        if (ledger_is_majority_of_all(&world->ledger, without_member(chosen, number)))
            chosen = without_member(chosen, number);
    }
    return chosen;
}

/* A change that was on its way may bring in a list of which they are no majority. */
static bool healed_majority_serves(struct world *world)
{
    uint16_t able = world->healthy;
    /* So may a start, that finds a write which is torn within a sector. */
    FOR_MEMBERS (number, world->healthy & world->present) {
        const struct member *node = world->hosts[number].node;
        if (node != NULL && node->context.replica->claims.doubts)
            able = without_member(able, number);
    }
    return world_serves_clients(world) || !ledger_is_majority_of_all(&world->ledger, able);
}

bool world_all_caught_up(struct world *world)
{
    const struct ledger *ledger = &world->ledger;
    FOR_MEMBERS (number, ledger->list->members) {
        const struct member *node = world->hosts[number].node;
        if (node == NULL || node->context.replica->standing != STANDING_SOUND ||
            world->hosts[number].stop_asked ||
            member_configuration(node)->version != ledger->list->version ||
            node->context.log->commit.chain != ledger->tip->end.chain ||
            node->context.log->tail.chain != ledger->tip->end.chain)
            return false;
    }
    return ledger->list->voters == ledger->list->members;
}

static void step_in_until(struct world *world, bool (*holds)(struct world *world))
{
    for (int tries = 0; tries < 20 && !run_until(world, holds, 25); tries++) {
        careless_tidy_up(world);
        careless_recover(&world->hosts[world_draw_host(world, world->ledger.list->members)]);
    }
}

/* The operator steps in only where faults were allowed to leave no sound majority. */
void world_recover_if_stuck(struct world *world)
{
    step_in_until(world, world_serves_clients);
}

static bool auditor_has_read_on(struct world *world)
{
    struct client *auditor = &world->clients[0];
    if (auditor->read_from > world->audited)
        return true;
    if (client_is_attached(auditor))
        client_ask(auditor, REQUEST_READ);
    return !client_is_attached(auditor);
}

static bool auditor_has_verified(struct world *world)
{
    struct client *auditor = &world->clients[0];
    if (client_is_attached(auditor) && !auditor->verified)
        client_ask(auditor, REQUEST_VERIFY);
    return auditor->verified || !client_is_attached(auditor);
}

static uint64_t bytes_held(const struct world *world, uint64_t up_to)
{
    uint64_t sum = 0;
    FOR_MEMBERS (number, world->ledger.list->members) {
        const struct member *node = world->hosts[number].node;
        sum += node != NULL ? min_u64(node->context.log->tail.position, up_to) : 0;
    }
    return sum;
}

/* Feeding a long log to many from one slow disk may outlast a deadline, so progress renews it. */
static void demand_catching_up(struct world *world)
{
    uint64_t goal = world->ledger.tip->end.position;
    uint64_t before = bytes_held(world, goal);
    if (world->may_fork)
        step_in_until(world, world_all_caught_up);
    while (!run_until(world, world_all_caught_up, DEADLINE_TIMEOUTS)) {
        uint64_t held = bytes_held(world, goal);
        if (held <= before)
            world_fail(world, "no progress: with everything healed, not every member catches up");
        before = held;
    }
}

/* Reads one member's whole log through a session, then has it verify every member's disk. */
static void audit(struct world *world)
{
    struct client *auditor = &world->clients[0];
    world->phase = PHASE_AUDIT;
    client_detach(auditor);
    demand_catching_up(world);
    world_demand(world, producers_agree, "the members' tables of producers stay different");
    world_demand(world, operator_sees_removed_stop, "a removed member does not stop");
    client_attach(auditor, &world->hosts[world_draw_host(world, world->ledger.list->members)]);
    auditor->read_from = 1;
    auditor->verified = false;
    /* Each read has its own deadline, since a long log on a slow disk may outlast one. */
    while (!world->is_split && client_is_attached(auditor) &&
           auditor->read_from <= world->ledger.tip->end.index) {
        world->audited = auditor->read_from;
        world_demand(world, auditor_has_read_on, "the log cannot be read back");
    }
    world_demand(world, auditor_has_verified, "the members' stored logs do not verify");
}

void world_finish(struct world *world)
{
    world_demand(world, world_serves_clients, "a healed cluster does not append and read");
    /* Keys need a level that every member knows, so one that has gone astray holds them up. */
    if (world->model != NULL && world->may_fork)
        step_in_until(world, world_all_caught_up);
    if (world->model != NULL)
        machine_checks_demand_service(world);
    audit(world);
    if (world->model != NULL)
        machine_checks_audit(world);
    /* No progress can be demanded then, but each member must go on keeping what it has. */
    if (world->is_split)
        agenda_run(&world->agenda, 50 * world->settings.timeout_ns);
    world->tally.split_runs += world->is_split;
    FOR_MEMBERS (i, world->present)
        host_free(&world->hosts[i]);
    if (world->model != NULL)
        model_free(world->model);
    free(world->model);
    ledger_free(&world->ledger);
    network_free(&world->network);
    agenda_free(&world->agenda);
}

/* The only good copy of a damaged record could be removed, so no seed has both. */
static void draw_changes(struct world *world)
{
    struct agenda *agenda = &world->agenda;
    world->change_gap_ns = draw_scale(agenda, 500 * MICROSECOND, 4);
    world->settings.max_entry_bytes = max_u64(world->settings.max_entry_bytes, 128);
    world->only_grows = world->weights[FAULT_FLIP] != 0 && one_in(agenda, 6);
    if (!world->only_grows)
        world->weights[FAULT_FLIP] = 0;
}

static void demand_a_change(struct world *world)
{
    world_demand(world, world_serves_clients, "a healed cluster does not append and read");
    if (world->may_fork) {
        agenda_run(&world->agenda, 25 * world->settings.timeout_ns);
        careless_tidy_up(world);
    }
    /* An earlier request may land first, and take the index or leave nobody else to vote. */
    const struct list *before = NULL;
    do {
        if (world->ledger.list == before)
            world_fail(world, "no progress: a healed cluster does not change its members");
        before = world->ledger.list;
        operator_draw_change(world);
    } while (!run_until(world, operator_is_content, DEADLINE_TIMEOUTS));
    world->change.kind = 0;
}

/*
 * A vote that is in doubt needs those of all the other voters, so these must exist and be sound.
 * The list that counts is the candidate's, which may be newer than the doubter's own.
 */
static bool doubt_needs_operator(const struct world *world)
{
    bool lacks_a_vote = false;
    FOR_MEMBERS (number, world->present) {
        const struct member *node = world->hosts[number].node;
        if (node == NULL)
            continue;
        const struct cluster_view *view = node->context.view;
        uint16_t voters = replica_voters(node->context.replica);
        bool doubts = node->context.replica->claims.doubts;
        bool lone_voter_doubts = __builtin_popcount(voters) == 1 &&
                                 (doubts || (view_flagged(view, BEAT_IN_DOUBT) & voters) != 0);
        lacks_a_vote |=
            lone_voter_doubts || (doubts && (voters & ~view_standing(view, STANDING_SOUND)) != 0);
    }
    return lacks_a_vote;
}

static void count_changes(struct world *world)
{
    struct tally *tally = &world->tally;
    for (size_t i = 1; i < world->ledger.count; i++) {
        const struct ledger_record *record = &world->ledger.records[i];
        if (record->header.kind != RECORD_MEMBERS)
            continue;
        uint16_t before = record->parent->list->members;
        tally->changes_dropped += !record->committed;
        tally->additions += record->committed && record->list->members > before;
        tally->promotions += record->committed && record->list->members == before;
        tally->removals += record->committed && record->list->members < before;
    }
}

bool world_has_machines(uint64_t seed)
{
    return seed / 2 % 2 == 1;
}

void world_run(uint64_t seed, bool verbose, struct tally *tally, uint64_t *digest)
{
    struct world *world = world_open(seed, verbose);
    struct agenda *agenda = &world->agenda;
    if (one_in(agenda, 2))
        draw_changes(world);
    if (world_has_machines(seed))
        world_add_machines(world);
    if (world_has_machines(seed) && seed / 4 % 2 == 1)
        world_add_users(world);
    world->roomy_disks = world->weights[FAULT_FULL_DISK] == 0;
    world_begin(world);
    agenda_run(agenda, draw_scale(agenda, 40 * MILLISECOND, one_in(agenda, 16) ? 4 : 2));

    uint16_t majority = world->reckless ? 0 : draw_sound_majority(world);
    if (majority != 0) {
        world_heal(world, PHASE_MAJORITY, majority);
        world_demand(world, healed_majority_serves, "a healed majority does not append and read");
    }
    world_heal(world, PHASE_HEALED, ALL_HOSTS);
    if (!world->reckless && !run_until(world, world_serves_clients, 25))
        world->reckless |= doubt_needs_operator(world); /* a proposal may have set it meanwhile */
    if (world->reckless)
        world_recover_if_stuck(world);
    if (world->change_gap_ns != 0)
        demand_a_change(world);
    world_finish(world);
    count_changes(world);
    *tally = world->tally;
    *digest = world->digest + world->tally.steps;
}
