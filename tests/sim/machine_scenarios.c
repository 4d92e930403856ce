/* Leases, tokens and snapshots through what chance would hardly draw. */
#include "tests/sim/script.h"

static void prepare(struct world *world)
{
    script_make_calm(world, 3);
    world_add_machines(world);
    world->settings.kv_limit_bytes = GIB;
    world->settings.retain_bytes = world->segment_bytes = 500;
    world->think_ns = MILLISECOND;
    world->machine_odds = 4;
    world->append_odds = 3;
}

/* Leaves three members busy with keys, and nothing happening to them. */
static void start(struct world *world)
{
    world_begin(world);
    world_demand(world, script_all_sound, "a calm cluster does not start");
    script_run_ms(world, 40);
}

static void begin(struct world *world)
{
    prepare(world);
    start(world);
}

/* Few entries among many commands, and all are kept. */
static void begin_carrying(struct world *world)
{
    prepare(world);
    world->settings.retain_bytes = world->machine_odds = 0;
    world->settings.snapshot_gap_bytes = 1000;
    world->settings.kv_history_bytes = 200;
    world->append_odds = 20;
    world->think_ns = 2 * MILLISECOND;
    start(world);
}

static void recover(struct world *world)
{
    world->reckless = true;
    script_heal(world);
    world_recover_if_stuck(world);
}

/* Each member finds from its ring that the folder is an earlier one, and is blank. */
static void every_member_is_restored(struct world *world)
{
    begin(world);
    FOR_MEMBERS (number, world->present)
        careless_copy_folder(&world->hosts[number]);
    script_end_all(world, ENDING_KILL);
    script_run_ms(world, draw_between(&world->agenda, 30, 90));
    FOR_MEMBERS (number, world->present) {
        struct host *host = &world->hosts[number];
        script_hold_down(host);
        sim_disk_copy(host->disk, host->copy);
        check_wipe(host);
        host->lossy = host->wiped = world->data_destroyed = true;
    }
    recover(world);
    world->phase = PHASE_CHAOS;
    script_run_ms(world, 80);
    script_heal(world);
}

static bool a_replica_is_saving(struct world *world)
{
    for (int i = 0; i < SIM_CLIENTS; i++) {
        if (world->clients[i].replica.has_turn)
            return true;
    }
    return false;
}

/* Host 2 trims behind a snapshot whose end the recovery then leaves out. */
static void a_recovery_loses_a_snapshot(struct world *world)
{
    begin(world);
    for (int i = 0; i < 200 && !a_replica_is_saving(world); i++)
        script_run_ms(world, 1);
    script_hold_down(&world->hosts[0]);
    script_run_ms(world, draw_between(&world->agenda, 5, 25));
    world->phase = PHASE_AUDIT;
    script_run_ms(world, 50);
    script_hold_down(&world->hosts[2]);
    faults_wipe(&world->hosts[1]);
    world->reckless = true;
    world_heal(world, PHASE_HEALED, member_bit(0) | member_bit(1));
    world_recover_if_stuck(world);
    script_heal(world);
}

/* No leader lasts as long as a lease, and no member stays up for that long either. */
static void leaders_die_one_after_another(struct world *world)
{
    begin(world);
    uint64_t longest_ns = 0;
    for (int lease = 1; lease <= world->model->lease_count; lease++)
        longest_ns = max_u64(longest_ns, world->model->leases[lease].ttl_ns);
    script_heal(world);
    uint64_t until_ns = world->agenda.now_ns + 4 * longest_ns + 100 * MILLISECOND;
    while (world->agenda.now_ns < until_ns) {
        script_leader(world);
        script_run_ms(world, 8);
        struct host *leader = script_leader(world);
        script_hold_down(leader);
        script_release(leader);
    }
    if (kv_summarise(world->model->store).leases > 0)
        world_fail(world, "failovers keep a lease alive that nobody renews");
}

/* It hears its clients, but no longer the members, which go on without it. */
static void a_deposed_leader_is_asked_to_renew(struct world *world)
{
    begin(world);
    for (int round = 0; round < 4; round++) {
        struct host *leader = script_leader(world);
        world->clients_host = leader;
        for (int i = 0; i < SIM_CLIENTS; i++)
            client_detach(&world->clients[i]);
        script_run_ms(world, 20);
        leader->paused_until_ns =
            world->agenda.now_ns + draw_between(&world->agenda, 10, 40) * MILLISECOND;
        script_cut(world, leader->number, world->present, ALL_LANES);
        script_run_ms(world, 60);
        script_cut(world, leader->number, world->present, 0);
    }
    world->clients_host = NULL;
    script_heal(world);
}

/* Each first renewal of an epoch takes a record, which is still on its way when the time is up. */
static void renewals_commit_slowly(struct world *world)
{
    world->settings.durable = true;
    begin(world);
    world->disk_latency_ns = 4 * MILLISECOND;
    world->think_ns = 5 * MILLISECOND;
    for (int round = 0; round < 8; round++) {
        host_end(script_leader(world), ENDING_KILL);
        script_run_ms(world, 50);
    }
    script_heal(world);
}

static bool followers_have_half_a_command(struct host *leader)
{
    const struct replica *replica = leader->node->context.replica;
    FOR_MEMBERS (peer, replica->granted) {
        const struct follower *follower = &replica->followers[peer];
        const struct ledger_record *last = ledger_find(&leader->world->ledger, follower->next);
        if (last->header.kind != RECORD_COMMAND || (last->header.flags & RECORD_GOES_ON) == 0)
            return false;
    }
    return replica->granted != 0;
}

static void a_leader_dies_within_a_command(struct world *world)
{
    begin(world);
    struct host *leader = script_leader(world);
    for (int i = 0; i < 20000 && !followers_have_half_a_command(leader); i++)
        agenda_run(&world->agenda, 5 * MICROSECOND);
    script_hold_down(leader);
    script_run_ms(world, 20);
    script_heal(world);
}

static void members_stand_still_in_their_steps(struct world *world)
{
    begin(world);
    world->inner_pause_odds = 20;
    script_run_ms(world, 300);
    script_heal(world);
}

static void read_from_the_start(struct world *world, struct host *host)
{
    world->clients_host = host;
    for (int i = 0; i < SIM_CLIENTS; i++) {
        client_detach(&world->clients[i]);
        world->clients[i].read_from = 1;
    }
}

static void a_wiped_member_is_asked_for_carried_entries(struct world *world)
{
    begin_carrying(world);
    script_run_ms(world, 150);
    struct host *host = &world->hosts[(script_leader(world)->number + 1) % 3];
    faults_wipe(host);
    world->disk_latency_ns = MILLISECOND;
    for (int i = 0; i < 20; i++) {
        read_from_the_start(world, host);
        script_run_ms(world, 4);
    }
    world->clients_host = NULL;
    script_heal(world);
}

static void entries_of_three_eras_are_kept(struct world *world)
{
    world->settings.durable = false;
    begin_carrying(world);
    for (int era = 0; era < 3; era++) {
        script_end_all(world, ENDING_POWER_LOSS);
        recover(world);
        world->phase = PHASE_CHAOS;
        script_run_ms(world, 60);
    }
    script_heal(world);
}

static bool is_partial(const struct host *host)
{
    return host->node != NULL && log_is_partial(host->node->context.log);
}

/* Host 0 trims behind carried entries, forgets that they have committed, and leads with no writes.
 */
static void a_new_leader_is_asked_for_carried_entries(struct world *world)
{
    struct host *hosts = world->hosts;
    world->settings.durable = true;
    begin_carrying(world);
    const struct log *log = hosts[0].node->context.log;
    uint64_t first = log->first.index;
    for (int i = 0; i < 20000 && log->first.index == first; i++)
        agenda_run(&world->agenda, 5 * MICROSECOND);
    script_end_all(world, ENDING_POWER_LOSS);
    FOR_MEMBERS (number, world->present)
        script_cut(world, number, world->present, 1U << LANE_WRITES);
    world->phase = PHASE_CHAOS;
    for (int i = 0; i < 30; i++) {
        read_from_the_start(world, &hosts[0]);
        script_run_ms(world, 2);
    }
    world->clients_host = NULL;
    script_heal(world);
}

/* Of five, hosts 3 and 4 have old logs, and the better is skipping ahead when the rest are lost. */
static void the_best_log_is_partial(struct world *world)
{
    struct host *hosts = world->hosts;
    prepare(world);
    world->size = 5;
    start(world);
    bool was_whole = !is_partial(&hosts[3]);
    script_hold_down(&hosts[3]);
    script_hold_down(&hosts[4]);
    script_run_ms(world, 120);
    script_release(&hosts[4]);
    for (int i = 0; i < 10000 && !is_partial(&hosts[4]); i++)
        agenda_run(&world->agenda, 10 * MICROSECOND);
    for (int number = 0; number < 3; number++) {
        script_hold_down(&hosts[number]);
        faults_wipe(&hosts[number]);
    }
    recover(world);
    if (was_whole && world->is_stranded)
        world_fail(world, "a recovery has passed over a log with what a machine needs");
}

static bool lacks_what_is_held(const struct host *host, struct log_hold hold)
{
    return host->node != NULL && !hold_allows(hold, host->node->context.log->first);
}

/*
 * Of five, host 4 skips ahead behind a snapshot whose end host 3 misses, and the rest are wiped.
 * False if this seed's timing does not lead there.
 */
static bool skip_behind_a_lost_snapshot(struct world *world, struct log_hold *hold)
{
    struct host *hosts = world->hosts;
    prepare(world);
    world->size = 5;
    start(world);
    script_hold_down(&hosts[4]);
    script_run_ms(world, draw_between(&world->agenda, 60, 90));
    const struct log *source = hosts[3].node->context.log;
    uint64_t tail = source->tail.position;
    *hold = registry_hold(log_latest_registry(source));
    script_hold_down(&hosts[3]);
    for (int i = 0; i < 2000 && !lacks_what_is_held(script_leader(world), *hold); i++)
        agenda_run(&world->agenda, 50 * MICROSECOND);
    world->phase = PHASE_AUDIT;
    script_release(&hosts[4]);
    for (int i = 0; i < 10000 && !lacks_what_is_held(&hosts[4], *hold); i++)
        agenda_run(&world->agenda, 5 * MICROSECOND);
    bool has_skipped =
        lacks_what_is_held(&hosts[4], *hold) && hosts[4].node->context.log->tail.position < tail;
    for (int number = 0; number < 3; number++) {
        script_hold_down(&hosts[number]);
        faults_wipe(&hosts[number]);
    }
    return has_skipped;
}

/* Host 4 gives up its log only once the others have it all, since they are a majority. */
static void a_recovery_can_spare_a_follower(struct world *world)
{
    struct log_hold hold;
    bool has_skipped = skip_behind_a_lost_snapshot(world, &hold);
    world->reckless = true;
    world_heal(world, PHASE_HEALED, world->present);
    script_run_ms(world, 40);
    careless_recover(&world->hosts[3]);
    for (int i = 0; i < 20000 && has_skipped && world->tally.recoveries == 0; i++) {
        if (!lacks_what_is_held(&world->hosts[4], hold))
            world_fail(world, "a log was set aside for a recovery that could do without it");
        agenda_run(&world->agenda, 5 * MICROSECOND);
    }
    world_recover_if_stuck(world);
}

static void a_recovery_needs_a_follower(struct world *world)
{
    struct log_hold hold;
    skip_behind_a_lost_snapshot(world, &hold);
    world->reckless = true;
    world_heal(world, PHASE_HEALED, member_bit(0) | member_bit(3) | member_bit(4));
    world_recover_if_stuck(world);
    world_demand(world, world_serves_clients, "a majority does not recover");
    script_heal(world);
}

static bool is_leading(const struct host *host)
{
    return host->node != NULL && replica_leading_epoch(host->node->context.replica) != 0;
}

/* Host 1 is blank, and forgets the order when it restarts. Then it is alive, but of no help. */
static void a_recovery_comes_to_need_a_follower(struct world *world)
{
    struct host *hosts = world->hosts;
    struct log_hold hold;
    bool has_skipped = skip_behind_a_lost_snapshot(world, &hold);
    world->reckless = true;
    world_heal(world, PHASE_HEALED, without_member(world->present, 2));
    script_run_ms(world, 40);
    careless_recover(&hosts[3]);
    for (int i = 0; i < 20000 && !is_leading(&hosts[3]); i++)
        agenda_run(&world->agenda, 5 * MICROSECOND);
    if (has_skipped && is_leading(&hosts[3])) {
        script_hold_down(&hosts[1]);
        script_release(&hosts[1]);
        script_run_ms(world, 100 * world->settings.timeout_ns / MILLISECOND);
        if (is_leading(&hosts[3]) && !replica_established(hosts[3].node->context.replica))
            world_fail(world, "a majority does not recover");
    }
    recover(world);
}

static bool lacks_registry(const struct host *host)
{
    return host->node != NULL && log_lacks_registry(host->node->context.log) &&
           host->node->context.log->tail.position > host->node->context.log->first.position;
}

/* Host 2 has skipped ahead, and got a few records, when the rest are lost. */
static void the_only_log_has_no_registry(struct world *world)
{
    struct host *hosts = world->hosts;
    begin(world);
    script_hold_down(&hosts[2]);
    script_run_ms(world, 120);
    script_release(&hosts[2]);
    for (int i = 0; i < 10000 && !lacks_registry(&hosts[2]); i++)
        agenda_run(&world->agenda, 10 * MICROSECOND);
    for (int number = 0; number < 2; number++) {
        script_hold_down(&hosts[number]);
        faults_wipe(&hosts[number]);
    }
    recover(world);
}

static bool machine_is_registered(struct world *world)
{
    return registry_find(world->ledger.tip->registry, SIM_MACHINE_NAME) != NULL;
}

static bool machine_is_dropped(struct world *world)
{
    return !machine_is_registered(world);
}

static void a_dead_machine_fills_every_disk(struct world *world)
{
    begin(world);
    world_demand(world, machine_is_registered, "a calm cluster registers no machine");
    world->machine_odds = 0;
    script_run_ms(world, 200);
    FOR_MEMBERS (number, world->present)
        sim_disk_set_limit(world->hosts[number].disk, sim_disk_used(world->hosts[number].disk));
    script_run_ms(world, 100);
    script_end_all(world, ENDING_KILL);
    script_run_ms(world, 60);
    world->wants_drop = true;
    script_resume_clients(world);
    world_demand(world, machine_is_dropped, "full disks keep a machine from being dropped");
    script_heal(world);
    script_run_ms(world, 100);
    world->wants_drop = false;
}

const struct scenario machine_scenarios[] = {
    {"restored", every_member_is_restored},
    {"snapshot-left-out", a_recovery_loses_a_snapshot},
    {"leaders-die", leaders_die_one_after_another},
    {"deposed-renewal", a_deposed_leader_is_asked_to_renew},
    {"slow-renewals", renewals_commit_slowly},
    {"torn-command", a_leader_dies_within_a_command},
    {"slow-steps", members_stand_still_in_their_steps},
    {"carried", a_wiped_member_is_asked_for_carried_entries},
    {"carried-leader", a_new_leader_is_asked_for_carried_entries},
    {"three-eras", entries_of_three_eras_are_kept},
    {"partial-source", the_best_log_is_partial},
    {"spared-follower", a_recovery_can_spare_a_follower},
    {"needed-follower", a_recovery_needs_a_follower},
    {"helpless-follower", a_recovery_comes_to_need_a_follower},
    {"no-registry", the_only_log_has_no_registry},
    {"dead-machine", a_dead_machine_fills_every_disk},
    {0},
};
