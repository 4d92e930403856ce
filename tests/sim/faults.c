/* Picks faults, and heals them again after a while. docs/internals/testing.md lists them. */
#include "storage/format.h"
#include "tests/sim/world.h"

static uint64_t draw_duration_ns(struct world *world)
{
    /* From well under a heartbeat to beyond a leader's patience. */
    return draw_scale(&world->agenda, 300 * MICROSECOND, one_in(&world->agenda, 20) ? 11 : 7);
}

/* Leaders are where faults hurt most, so they get about half. */
static struct host *draw_victim(struct world *world)
{
    uint16_t leaders = 0;
    uint16_t running = 0;
    FOR_MEMBERS (number, world->present) {
        const struct host *host = &world->hosts[number];
        if (host->node != NULL && host->node->context.replica->role != ROLE_FOLLOWER)
            leaders |= member_bit(number);
        if (!host->removed)
            running |= member_bit(number);
    }
    bool wants_leader = leaders != 0 && one_in(&world->agenda, 2);
    return &world->hosts[world_draw_host(world, wants_leader ? leaders : running)];
}

static bool leaves_sound_majority(const struct host *victim)
{
    const struct world *world = victim->world;
    return ledger_is_majority_of_all(&world->ledger,
                                     without_member(world_sound_hosts(world), victim->number));
}

/* If a whole majority is wiped, nothing is left to tell that there ever was a log. */
bool faults_may_wipe(const struct host *victim)
{
    const struct world *world = victim->world;
    uint16_t wiped = member_bit(victim->number);
    FOR_MEMBERS (number, world->present) {
        if (world->hosts[number].wiped)
            wiped |= member_bit(number);
    }
    return world->reckless ? !ledger_is_majority_of_any(&world->ledger, wiped)
                           : leaves_sound_majority(victim);
}

static bool may_lose_power(const struct host *victim)
{
    const struct world *world = victim->world;
    return world->settings.durable || world->reckless || leaves_sound_majority(victim);
}

/* Now, or inside one of the member's next fabric calls or disk operations. */
static bool end_soon(struct host *host, enum ending ending)
{
    struct agenda *agenda = &host->world->agenda;
    if (host->doom != ENDING_NONE)
        return false;
    host->lossy |=
        ending == ENDING_WIPE || (ending == ENDING_POWER_LOSS && !host->world->settings.durable);
    if (ending == ENDING_WIPE || one_in(agenda, 2)) {
        host_end(host, ending);
        return true;
    }
    host->doom = ending;
    host->doom_on_disk = one_in(agenda, 2);
    host->doom_in = draw_scale(agenda, 1, 6) - 1;
    return true;
}

void faults_wipe(struct host *host)
{
    host->lossy = host->wiped = host->world->data_destroyed = true;
    host_end(host, ENDING_WIPE);
    operator_write_hosts_file(host);
}

static bool wipe(struct host *host)
{
    if (!faults_may_wipe(host) || host->stepping || host->doom != ENDING_NONE)
        return false;
    faults_wipe(host);
    return true;
}

static bool black_out(struct world *world)
{
    if (!world->settings.durable && !world->reckless)
        return false;
    FOR_MEMBERS (i, world->present) {
        world->hosts[i].lossy |= !world->settings.durable;
        host_end(&world->hosts[i], ENDING_POWER_LOSS);
    }
    return true;
}

static void heal_cut(void *subject, uint64_t unused)
{
    (void)unused;
    struct sim_end *end = subject;
    struct world *world = end->port->network->context;
    if (has_member(world->healthy, end->port->host) && has_member(world->healthy, end->far_host))
        network_cut(&world->network, end->port->host, end->peer, 0);
}

/* A real link gives up after a while, as its retries run out. */
static void break_if_cut(void *subject, uint64_t unused)
{
    (void)unused;
    const struct sim_end *end = subject;
    if (end->cut != 0)
        network_break(end->port->network, end->port->host, end->peer);
}

static void cut(struct world *world, int from, int to, unsigned lanes, uint64_t duration_ns)
{
    struct sim_end *end = &world->network.ports[from].ends[index_of(to)];
    network_cut(&world->network, from, end->peer, lanes);
    agenda_add(&world->agenda, duration_ns, heal_cut, end, 0);
    if (one_in(&world->agenda, 4))
        agenda_add(&world->agenda, draw_duration_ns(world), break_if_cut, end, 0);
}

/* Cuts `side` off from `others`: both ways or one, and for all traffic or some kinds. */
static bool separate(struct world *world, uint16_t side, uint16_t others)
{
    struct agenda *agenda = &world->agenda;
    uint64_t duration_ns = draw_duration_ns(world);
    unsigned lanes = one_in(agenda, 2) ? ALL_LANES : (unsigned)draw_between(agenda, 1, ALL_LANES);
    uint64_t ways = one_in(agenda, 2) ? 3 : draw_between(agenda, 1, 2);
    others &= (uint16_t)~side;
    world_trace(world, "cut %#x from %#x, lanes %#x, ways %ju, for %ju ns", side, others, lanes,
                (uintmax_t)ways, (uintmax_t)duration_ns);
    FOR_MEMBERS (a, side) {
        FOR_MEMBERS (b, others) {
            if ((ways & 1U) != 0)
                cut(world, a, b, lanes, duration_ns);
            if ((ways & 2U) != 0)
                cut(world, b, a, lanes, duration_ns);
        }
    }
    return side != 0 && others != 0;
}

/* A bit that flips among unsynced bytes is only a tear. */
static bool is_synced(const struct member *node, const struct sim_disk_bit *bit)
{
    uint64_t lineage = 0;
    struct log_point start;
    if (!parse_segment_name(bit->name, &lineage, &start) || bit->offset < SEGMENT_HEADER_BYTES)
        return true;
    return start.position + bit->offset - SEGMENT_HEADER_BYTES < node->context.log->synced;
}

static bool flip(struct host *host)
{
    struct sim_disk_bit bit;
    bool in_records = !one_in(&host->world->agenda, 4);
    if (host->node == NULL || host->flipped || host->world->reckless ||
        !has_member(host->world->ledger.list->voters, host->number) ||
        !leaves_sound_majority(host) ||
        !sim_disk_pick_bit(host->disk, in_records ? "segment" : "",
                           in_records ? SEGMENT_HEADER_BYTES : 0, &bit) ||
        !is_synced(host->node, &bit))
        return false;
    world_trace(host->world, "[%d] a bit flips in %s at %ju", host->number, bit.name,
                (uintmax_t)bit.offset);
    host->flipped = host->lossy = host->world->data_destroyed = true;
    return sim_disk_flip(host->disk, &bit);
}

static void free_space(void *subject, uint64_t unused)
{
    (void)unused;
    const struct host *host = subject;
    if (has_member(host->world->healthy, host->number))
        sim_disk_set_limit(host->disk, SIM_DISK_UNLIMITED);
}

static bool fill_disk(struct host *host)
{
    struct world *world = host->world;
    sim_disk_set_limit(host->disk, sim_disk_used(host->disk) + draw_below(&world->agenda, 2000));
    agenda_add(&world->agenda, draw_duration_ns(world), free_space, host, 0);
    return true;
}

static bool strike(struct world *world, enum fault fault, struct host *host)
{
    struct agenda *agenda = &world->agenda;
    uint16_t hosts = world->present;
    int other = world_draw_host(world, hosts);
    switch (fault) {
    case FAULT_KILL:
        return end_soon(host, ENDING_KILL);
    case FAULT_STOP:
        host->stop_asked = true;
        host_poke(host);
        return host->node != NULL;
    case FAULT_POWER_LOSS:
        return may_lose_power(host) && end_soon(host, ENDING_POWER_LOSS);
    case FAULT_BLACKOUT:
        return black_out(world);
    case FAULT_WIPE:
        return wipe(host);
    case FAULT_PAUSE:
        host->paused_until_ns = agenda->now_ns + draw_duration_ns(world);
        return host->node != NULL;
    case FAULT_CUT:
        return separate(world, member_bit(host->number), member_bit(other));
    case FAULT_ISOLATE:
        return separate(world, member_bit(host->number), hosts);
    case FAULT_SPLIT:
        return separate(world, (uint16_t)draw_bits(agenda) & hosts, hosts);
    case FAULT_BREAK_LINK:
        network_break(&world->network, host->number, index_of(other));
        return other != host->number;
    case FAULT_FLIP:
        return flip(host);
    case FAULT_FULL_DISK:
        return fill_disk(host);
    case FAULT_SLOW_DISK:
        host->disk_stalled_until_ns = agenda->now_ns + draw_duration_ns(world);
        return true;
    case FAULT_DISK_ERROR:
        sim_disk_fail_next(host->disk, one_in(agenda, 2) ? SIM_DISK_SYNC : SIM_DISK_WRITE);
        return true;
    case FAULT_RECOVER:
        return one_in(agenda, 6) ? careless_recover_without(host)
                                 : careless_recover(&world->hosts[other]);
    case FAULT_COPY_FOLDER:
        return careless_put_folder_back(&world->hosts[other]) || careless_copy_folder(host);
    case FAULT_FOREIGN_FOLDER:
        return careless_swap_folder(host);
    default:
        return careless_change_release(host);
    }
}

void faults_strike(void *subject, uint64_t unused)
{
    (void)unused;
    struct host *victim = subject;
    struct world *world = victim->world;
    uint64_t total = 0;
    for (enum fault fault = 0; fault < FAULTS; fault++)
        total += world->weights[fault];
    if (world->phase != PHASE_CHAOS || total == 0)
        return;
    enum fault fault = 0;
    for (uint64_t rest = draw_below(&world->agenda, total); rest >= world->weights[fault]; fault++)
        rest -= world->weights[fault];
    if (strike(world, fault, victim)) {
        world_trace(world, "[%d] fault %d", victim->number, fault);
        world->tally.faults[fault]++;
    }
}

void faults_inject(void *subject, uint64_t unused)
{
    struct world *world = subject;
    if (world->phase != PHASE_CHAOS)
        return;
    faults_strike(draw_victim(world), 0);
    /* Faults come in bursts too, to hit a cluster that is still dealing with the last one. */
    uint64_t gap_ns = one_in(&world->agenda, 4) ? MILLISECOND : 2 * world->fault_gap_ns;
    agenda_add(&world->agenda, draw_between(&world->agenda, 1, gap_ns), faults_inject, world,
               unused);
}

void faults_heal(struct world *world, uint16_t hosts)
{
    world->healthy = hosts;
    world->network.weather =
        (struct weather){.latency_ns = world->network.weather.latency_ns,
                         .queue_messages = world->network.weather.queue_messages};
    FOR_MEMBERS (number, world->present) {
        struct host *host = &world->hosts[number];
        if (!has_member(hosts, number)) {
            /* What is wrong with the others stays wrong. */
            if (host->paused_until_ns > world->agenda.now_ns)
                host->paused_until_ns += 1000 * SECOND;
            if (host->disk_stalled_until_ns > world->agenda.now_ns)
                host->disk_stalled_until_ns += 1000 * SECOND;
            continue;
        }
        host->doom = ENDING_NONE;
        if (world->weights[FAULT_OTHER_RELEASE] != 0 && host->level < SIM_HIGHEST_LEVEL) {
            host->level = SIM_HIGHEST_LEVEL;
            host_end(host, ENDING_KILL);
        }
        if (host->foreign)
            faults_wipe(host);
        host->paused_until_ns = host->disk_stalled_until_ns = 0;
        sim_disk_set_limit(host->disk, SIM_DISK_UNLIMITED);
        FOR_MEMBERS (peer, hosts)
            network_cut(&world->network, number, index_of(peer), 0);
        host_start(host, 0);
        host_poke(host);
    }
}
