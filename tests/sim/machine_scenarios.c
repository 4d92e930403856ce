/* Leases, tokens and snapshots through what chance would hardly draw. */
#include "tests/sim/script.h"

static void begin(struct world *world)
{
    script_prepare_machines(world);
    script_start_machines(world);
}

/* Few entries among many commands, and all are kept. */
static void begin_carrying(struct world *world)
{
    script_prepare_machines(world);
    world->settings.retain_bytes = world->machine_odds = 0;
    world->settings.snapshot_gap_bytes = 1000;
    world->settings.kv_history_bytes = 200;
    world->append_odds = 20;
    world->think_ns = 2 * MILLISECOND;
    script_start_machines(world);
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
    script_recover(world);
    world->phase = PHASE_CHAOS;
    script_run_ms(world, 80);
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

/* A member whose disk is full trims as far as any other's beat asks. */
static void a_disk_fills_beside_a_wiped_member(struct world *world)
{
    begin_carrying(world);
    script_run_ms(world, 150);
    int leader = script_leader(world)->number;
    struct sim_disk *disk = world->hosts[(leader + 2) % 3].disk;
    sim_disk_set_limit(disk, sim_disk_used(disk));
    script_run_ms(world, 10);
    world->disk_latency_ns = MILLISECOND;
    faults_wipe(&world->hosts[(leader + 1) % 3]);
    script_run_ms(world, 80);
    script_heal(world);
}

static void entries_of_three_eras_are_kept(struct world *world)
{
    world->settings.durable = false;
    begin_carrying(world);
    for (int era = 0; era < 3; era++) {
        script_end_all(world, ENDING_POWER_LOSS);
        script_recover(world);
        world->phase = PHASE_CHAOS;
        script_run_ms(world, 60);
    }
    script_heal(world);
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
    world->names_no_user = true;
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
    {"leaders-die", leaders_die_one_after_another},
    {"deposed-renewal", a_deposed_leader_is_asked_to_renew},
    {"slow-renewals", renewals_commit_slowly},
    {"torn-command", a_leader_dies_within_a_command},
    {"slow-steps", members_stand_still_in_their_steps},
    {"carried", a_wiped_member_is_asked_for_carried_entries},
    {"carried-leader", a_new_leader_is_asked_for_carried_entries},
    {"carried-full", a_disk_fills_beside_a_wiped_member},
    {"three-eras", entries_of_three_eras_are_kept},
    {"dead-machine", a_dead_machine_fills_every_disk},
    {0},
};
