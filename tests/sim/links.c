/* The TCP sessions over which members meet. Either end may learn late that one has closed. */
#include "tests/sim/world.h"

static void notice_close(void *subject, uint64_t argument)
{
    struct host *host = subject;
    int peer = (int)(argument % SIM_MEMBERS);
    if (host->world->network.ports[host->index].ends[peer].session == argument / SIM_MEMBERS)
        links_close(host, peer, false);
}

void links_close(struct host *host, int peer, bool peer_notices)
{
    struct world *world = host->world;
    if (!world->met[host->index][peer])
        return;
    world->met[host->index][peer] = false;
    host->links_lost |= member_bit(peer);
    host_poke(host);

    uint64_t session = world->network.ports[peer].ends[host->index].session;
    bool soon = peer_notices && world->network.ports[host->index].ends[peer].cut == 0;
    uint64_t delay_ns = draw_scale(&world->agenda, soon ? 20 * MICROSECOND : MILLISECOND, 5);
    agenda_add(&world->agenda, delay_ns, notice_close, &world->hosts[peer],
               session * SIM_MEMBERS + (uint64_t)host->index);
}

static bool can_meet(const struct world *world, int member, int peer)
{
    const struct host *host = &world->hosts[member];
    return host->node != NULL && !host->stepping && host->paused_until_ns <= world->agenda.now_ns &&
           !world->met[member][peer] && !has_member(host->links_lost, peer) &&
           world->network.ports[member].ends[peer].cut != ALL_LANES;
}

static void connect_to(struct world *world, int member, int peer)
{
    struct fabric *fabric = &world->network.ports[member].fabric;
    world->met[member][peer] = true;
    fabric->ops->connect(fabric, peer);
}

void links_meet(void *subject, uint64_t unused)
{
    struct world *world = subject;
    for (int a = 0; a < world->size; a++) {
        for (int b = 0; b < a; b++) {
            if (can_meet(world, a, b) && can_meet(world, b, a) && !one_in(&world->agenda, 4)) {
                connect_to(world, a, b);
                connect_to(world, b, a);
            }
        }
    }
    agenda_add(&world->agenda, draw_between(&world->agenda, 1, MILLISECOND), links_meet, world,
               unused);
}
