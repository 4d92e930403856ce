/* Rule 15 in a recovery: logs that lack a snapshot, or the registry that names it. */
#include "tests/sim/script.h"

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
    script_prepare_machines(world);
    script_start_machines(world);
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

static void lose_first_hosts(struct world *world, int count)
{
    for (int number = 0; number < count; number++) {
        script_hold_down(&world->hosts[number]);
        faults_wipe(&world->hosts[number]);
    }
}

static bool is_partial(const struct host *host)
{
    return host->node != NULL && log_is_partial(host->node->context.log);
}

/* Of five, hosts 3 and 4 have old logs, and the better is skipping ahead when the rest are lost. */
static void the_best_log_is_partial(struct world *world)
{
    struct host *hosts = world->hosts;
    script_prepare_machines(world);
    world->size = 5;
    script_start_machines(world);
    bool was_whole = !is_partial(&hosts[3]);
    script_hold_down(&hosts[3]);
    script_hold_down(&hosts[4]);
    script_run_ms(world, 120);
    script_release(&hosts[4]);
    for (int i = 0; i < 10000 && !is_partial(&hosts[4]); i++)
        agenda_run(&world->agenda, 10 * MICROSECOND);
    lose_first_hosts(world, 3);
    script_recover(world);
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
    script_prepare_machines(world);
    world->size = 5;
    script_start_machines(world);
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
    lose_first_hosts(world, 3);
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
    script_recover(world);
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
    script_prepare_machines(world);
    script_start_machines(world);
    script_hold_down(&hosts[2]);
    script_run_ms(world, 120);
    script_release(&hosts[2]);
    for (int i = 0; i < 10000 && !lacks_registry(&hosts[2]); i++)
        agenda_run(&world->agenda, 10 * MICROSECOND);
    lose_first_hosts(world, 2);
    script_recover(world);
}

const struct scenario stranding_scenarios[] = {
    {"snapshot-left-out", a_recovery_loses_a_snapshot},
    {"partial-source", the_best_log_is_partial},
    {"spared-follower", a_recovery_can_spare_a_follower},
    {"needed-follower", a_recovery_needs_a_follower},
    {"helpless-follower", a_recovery_comes_to_need_a_follower},
    {"no-registry", the_only_log_has_no_registry},
    {0},
};
