/* An operator who sets up hosts, and has clients ask for them to be added and removed. */
#include "tests/sim/world.h"

static uint16_t with_host(uint16_t hosts, int number)
{
    FOR_MEMBERS (other, hosts) {
        if (index_of(other) == index_of(number))
            hosts = without_member(hosts, other);
    }
    return hosts | member_bit(number);
}

/* A file that names only empty hosts would found another cluster, as it is meant to. */
static bool names_a_witness(const struct host *host, uint16_t file)
{
    const struct world *world = host->world;
    FOR_MEMBERS (other, without_member(file, host->number) & world->ledger.list->voters) {
        if (!world->hosts[other].wiped)
            return true;
    }
    return false;
}

void operator_write_hosts_file(struct host *host)
{
    struct world *world = host->world;
    const struct ledger *ledger = &world->ledger;
    const struct list *any = &ledger->lists[draw_below(&world->agenda, ledger->list_count)];
    uint16_t stale = with_host(any->members, host->number);
    uint16_t current = with_host(ledger->list->members, host->number);
    host->file = names_a_witness(host, stale)     ? stale
                 : names_a_witness(host, current) ? current
                                                  : 0;
}

static void set_up(struct world *world, int number)
{
    struct host *host = &world->hosts[number];
    if (!has_member(world->present, number))
        host_init(host, world, number);
    else if (host->removed)
        host_end(host, ENDING_WIPE);
    else if (host->file != 0)
        return;
    world_trace(world, "[%d] is set up as member %d", number, host->index);
    host->wiped = host->lossy = true;
    operator_write_hosts_file(host);
    host_start(host, 0);
}

void operator_add(struct world *world, int number)
{
    world->change = (struct change){REQUEST_ADD_MEMBER, number};
    if (one_in(&world->agenda, 2))
        set_up(world, number);
}

void operator_remove(struct world *world, int number)
{
    world->change = (struct change){REQUEST_REMOVE_MEMBER, number};
}

bool operator_is_content(struct world *world)
{
    struct change change = world->change;
    return change.kind == 0 || has_member(world->ledger.list->members, change.host) ==
                                   (change.kind == REQUEST_ADD_MEMBER);
}

void operator_note_proposal(struct host *leader, const struct list *list)
{
    struct world *world = leader->world;
    struct agenda *agenda = &world->agenda;
    world_trace(world, "[%d] proposes list %u: hosts %#x, voters %#x", leader->number,
                list->version, list->members, list->voters);
    /* A leader goes by heartbeats, which cannot show a loss that has only just happened. */
    world->reckless |= !is_majority(world_sound_hosts(world), list->voters);
    /* A change is in doubt too briefly for faults to find it by themselves. */
    if (one_in(agenda, 3))
        agenda_add(agenda,
                   one_in(agenda, 2) ? 0
                                     : draw_below(agenda, 3 * world->network.weather.latency_ns),
                   faults_strike, leader, 0);
}

static uint16_t hosts_with_free_index(const struct world *world)
{
    uint16_t members = world->ledger.list->members;
    uint16_t hosts = 0;
    FOR_MEMBERS (number, ALL_HOSTS & ~members) {
        if (with_host(members, number) == (members | member_bit(number)))
            hosts |= member_bit(number);
    }
    return hosts;
}

/* Indexes that have been held before are the likeliest to be confused. */
static void draw_addition(struct world *world)
{
    uint16_t hosts = hosts_with_free_index(world);
    uint16_t used = hosts & (world->present | world->present << SIM_MEMBERS);
    operator_add(world,
                 world_draw_host(world, used != 0 && one_in(&world->agenda, 2) ? used : hosts));
}

/* The leader goes often, and so does a member that cannot hear of it. */
static void draw_removal(struct world *world)
{
    uint16_t members = world->ledger.list->members;
    uint16_t choice = 0;
    bool wants_leader = one_in(&world->agenda, 3);
    FOR_MEMBERS (number, members & world->present) {
        const struct member *node = world->hosts[number].node;
        if (wants_leader ? node != NULL && node->context.replica->role == ROLE_LEADER
                         : node == NULL || !is_majority(node->context.view->alive,
                                                        replica_voters(node->context.replica)))
            choice |= member_bit(number);
    }
    operator_remove(world, world_draw_host(world, choice != 0 ? choice : members));
}

void operator_draw_change(struct world *world)
{
    int size = __builtin_popcount(world->ledger.list->members);
    if (size == world->wanted_size || one_in(&world->agenda, 30))
        world->wanted_size = (int)draw_between(&world->agenda, 1, SIM_MEMBERS);
    bool grows = size == 1 || (size < world->wanted_size) != one_in(&world->agenda, 4);
    if (size < SIM_MEMBERS && (grows || world->only_grows))
        draw_addition(world);
    else if (!world->only_grows)
        draw_removal(world);
}

void operator_turn(void *subject, uint64_t unused)
{
    struct world *world = subject;
    bool chaos = world->phase == PHASE_CHAOS;
    FOR_MEMBERS (number, world->ledger.list->members) {
        if (!chaos || one_in(&world->agenda, 2))
            set_up(world, number);
    }
    if (operator_is_content(world))
        world->change.kind = 0;
    if (chaos && world->change_gap_ns != 0 &&
        (world->change.kind == 0 || one_in(&world->agenda, 4)))
        operator_draw_change(world);
    uint64_t gap_ns = chaos && world->change_gap_ns != 0 ? world->change_gap_ns : 5 * MILLISECOND;
    agenda_add(&world->agenda, draw_between(&world->agenda, 1, 2 * gap_ns), operator_turn, world,
               unused);
}

/* A member can only hear of its removal from one that it knows where to find. */
bool operator_sees_removed_stop(struct world *world)
{
    const struct list *list = world->ledger.list;
    FOR_MEMBERS (number, world->present & ~list->members) {
        const struct host *host = &world->hosts[number];
        if (host->removed || host->file == 0)
            continue;
        if (host->node == NULL)
            return false;
        const struct configuration *configuration = member_configuration(host->node);
        if (configuration->version != 0 &&
            (hosts_of(configuration, configuration->members) & list->members) != 0)
            return false;
    }
    return true;
}
