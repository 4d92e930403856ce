#include "tests/sim/script.h"

void script_run_ms(struct world *world, uint64_t milliseconds)
{
    agenda_run(&world->agenda, milliseconds * MILLISECOND);
}

void script_make_calm(struct world *world, int size)
{
    world->size = size;
    world->settings.retain_bytes = world->trim_odds = world->inner_pause_odds = 0;
    world->settings.max_entry_bytes = 200;
    world->segment_bytes = 4000;
    world->think_ns = 4 * MILLISECOND;
    world->burst = 2;
    world->disk_latency_ns = 100 * MICROSECOND;
    world->network.weather = (struct weather){.latency_ns = 10 * MICROSECOND, .queue_messages = 64};
    memset(world->weights, 0, sizeof world->weights);
}

static struct host *find_leader(struct world *world)
{
    FOR_MEMBERS (i, world->present) {
        if (world->hosts[i].node != NULL &&
            replica_established(world->hosts[i].node->context.replica))
            return &world->hosts[i];
    }
    return NULL;
}

static bool has_leader(struct world *world)
{
    return find_leader(world) != NULL;
}

struct host *script_leader(struct world *world)
{
    world_demand(world, has_leader, "a calm cluster has no leader");
    return find_leader(world);
}

bool script_all_sound(struct world *world)
{
    FOR_MEMBERS (i, world->present) {
        const struct member *node = world->hosts[i].node;
        if (node == NULL || node->context.replica->standing != STANDING_SOUND)
            return false;
    }
    return true;
}

void script_heal(struct world *world)
{
    world_heal(world, PHASE_HEALED, ALL_HOSTS);
}

struct host *script_settle(struct world *world)
{
    world->phase = PHASE_AUDIT;
    world_demand(world, world_all_caught_up, "a calm cluster does not catch up");
    script_run_ms(world, 30);
    return script_leader(world);
}

struct host *script_begin(struct world *world, int size)
{
    script_make_calm(world, size);
    world->segment_bytes = 500;
    world_begin(world);
    script_heal(world);
    world_demand(world, world_serves_clients, "a calm cluster does not append");
    return script_settle(world);
}

static bool has_some_segments(struct world *world)
{
    if (!script_all_sound(world))
        return false;
    FOR_MEMBERS (i, world->present) {
        const struct member *node = world->hosts[i].node;
        if (min_u64(node->copier.marked, node->context.log->commit.position) < 30 * KIB)
            return false;
    }
    return true;
}

void script_begin_busy(struct world *world, int size)
{
    script_make_calm(world, size);
    world_begin(world);
    world_demand(world, has_some_segments, "a calm cluster does not append");
}

void script_end_all(struct world *world, enum ending ending)
{
    for (int i = 0; i < world->size; i++)
        host_end(&world->hosts[i], ending);
}

void script_resume_clients(struct world *world)
{
    world->phase = PHASE_HEALED;
    world->wanted_trim = 0;
    for (int i = 0; i < SIM_CLIENTS; i++)
        world->clients[i].appends_from = world->ledger.sequences + 1;
}

void script_change(struct world *world, enum request_kind kind, int number)
{
    world->phase = PHASE_HEALED;
    world->change = (struct change){kind, number};
    world_demand(world, operator_is_content, "a calm cluster does not change its members");
    world->change.kind = 0;
}

void script_cut(struct world *world, int number, uint16_t others, unsigned lanes)
{
    FOR_MEMBERS (other, without_member(others, number)) {
        network_cut(&world->network, number, index_of(other), lanes);
        network_cut(&world->network, other, index_of(number), lanes);
    }
}

void script_hold_down(struct host *host)
{
    host->world->healthy = without_member(host->world->healthy, host->number);
    host_end(host, ENDING_KILL);
}

void script_release(struct host *host)
{
    host->world->healthy |= member_bit(host->number);
    host_start(host, 0);
}

void script_prepare_machines(struct world *world)
{
    script_make_calm(world, 3);
    world_add_machines(world);
    world->settings.kv_limit_bytes = GIB;
    world->settings.retain_bytes = world->segment_bytes = 500;
    world->think_ns = MILLISECOND;
    world->machine_odds = 4;
    world->append_odds = 3;
}

void script_start_machines(struct world *world)
{
    world_begin(world);
    world_demand(world, script_all_sound, "a calm cluster does not start");
    script_run_ms(world, 40);
}

void script_recover(struct world *world)
{
    world->reckless = true;
    script_heal(world);
    world_recover_if_stuck(world);
}

static size_t run_some(const struct scenario *scenario, const char *name, uint64_t seed,
                       bool verbose)
{
    size_t count = 0;
    for (; scenario->name != NULL; scenario++) {
        if (name != NULL && strcmp(name, scenario->name) != 0)
            continue;
        struct world *world = world_open(seed, verbose);
        world->scenario = scenario->name;
        scenario->play(world);
        world_finish(world);
        count++;
    }
    return count;
}

size_t scenarios_run(const char *name, uint64_t seed, bool verbose)
{
    return run_some(damage_scenarios, name, seed, verbose) +
           run_some(detour_scenarios, name, seed, verbose) +
           run_some(disk_scenarios, name, seed, verbose) +
           run_some(producer_scenarios, name, seed, verbose) +
           run_some(machine_scenarios, name, seed, verbose) +
           run_some(stranding_scenarios, name, seed, verbose) +
           run_some(user_scenarios, name, seed, verbose) +
           run_some(member_scenarios, name, seed, verbose) +
           run_some(recovery_scenarios, name, seed, verbose);
}
