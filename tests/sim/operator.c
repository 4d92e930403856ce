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
void operator_write_hosts_file(struct host *host)
{
    struct world *world = host->world;
    const struct ledger *ledger = &world->ledger;
    const struct list *any = &ledger->lists[draw_below(&world->agenda, ledger->list_count)];
    uint16_t file = with_host(any->members, host->number);
    bool has_witness = false;
    FOR_MEMBERS (other, without_member(file, host->number) & ledger->list->voters)
        has_witness |= !world->hosts[other].wiped;
    host->file = has_witness ? file : with_host(ledger->list->members, host->number);
}

static void set_up(struct world *world, int number)
{
    struct host *host = &world->hosts[number];
    if (has_member(world->present, number) && !host->removed)
        return;
    if (host->removed)
        host_end(host, ENDING_WIPE);
    else
        host_init(host, world, number);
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
    operator_add(world, world_draw_host(world, used != 0 && one_in(&world->agenda, 2) ? used : hosts));
}

/* The leader goes often, and so does a member that cannot hear of it. */
static void draw_removal(struct world *world)
{
    uint16_t members = world->ledger.list->members;
    uint16_t choice = 0;
    bool wants_leader = one_in(&world->agenda, 3);
    FOR_MEMBERS (number, members & world->present) {
        const struct node *node = world->hosts[number].node;
        if (wants_leader ? node != NULL && node->replica.role == ROLE_LEADER
                         : node == NULL || !is_majority(node->replica.alive,
                                                        replica_voters(&node->replica)))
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
    if (chaos && world->change_gap_ns != 0 && (world->change.kind == 0 || one_in(&world->agenda, 4)))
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
        if (host->removed)
            continue;
        if (host->node == NULL)
            return false;
        const struct roster *roster = node_roster(host->node);
        if (roster->version != 0 && (hosts_of(roster, roster->members) & list->members) != 0)
            return false;
    }
    return true;
}
