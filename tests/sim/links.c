/* The TCP sessions over which members meet. Either end may learn late that one has closed. */
#include "tests/sim/world.h"

static struct sim_end *end_of(const struct host *host, int peer)
{
    return &host->world->network.ports[host->number].ends[peer];
}

static void notice_close(void *subject, uint64_t argument)
{
    struct host *host = subject;
    int peer = (int)(argument % SIM_MEMBERS);
    if (host->meetings[peer] == argument / SIM_MEMBERS)
        links_close(host, peer, false);
}

void links_close(struct host *host, int peer, bool peer_notices)
{
    struct world *world = host->world;
    uint64_t meeting = host->meetings[peer];
    if (meeting == 0)
        return;
    host->meetings[peer] = 0;
    host->links_lost |= member_bit(peer);
    host_poke(host);

    const struct sim_end *end = end_of(host, peer);
    bool soon = peer_notices && end->cut == 0;
    uint64_t delay_ns = draw_scale(&world->agenda, soon ? 20 * MICROSECOND : MILLISECOND, 5);
    agenda_add(&world->agenda, delay_ns, notice_close, &world->hosts[end->far_host],
               meeting * SIM_MEMBERS + (uint64_t)host->index);
}

static bool is_awake(const struct host *host)
{
    return host->node != NULL && !host->stepping &&
           host->paused_until_ns <= host->world->agenda.now_ns;
}

static bool has_no_link(const struct host *host, int peer)
{
    return host->meetings[peer] == 0 && !has_member(host->links_lost, peer);
}

static bool looks_for(const struct host *host, const struct host *peer)
{
    const struct configuration *configuration = member_configuration(host->node);
    return has_no_link(host, peer->index) && has_member(configuration->members, peer->index) &&
           host_at(configuration, peer->index) == peer->number;
}

static bool may_compare_lists(const struct host *a, const struct host *b)
{
    struct identity one = member_identity(a->node);
    struct identity other = member_identity(b->node);
    /* Nothing tells a member that has no id yet which of two clusters is its own. */
    if ((a->foreign && other.cluster_id == 0) || (b->foreign && one.cluster_id == 0))
        return false;
    return levels_overlap(one.levels, other.levels);
}

static bool have_other_ids(const struct host *a, const struct host *b)
{
    uint64_t one = member_identity(a->node).cluster_id;
    uint64_t other = member_identity(b->node).cluster_id;
    return one != 0 && other != 0 && one != other;
}

static void connect_to(struct host *host, const struct host *peer, uint64_t meeting)
{
    struct fabric *fabric = &host->world->network.ports[host->number].fabric;
    host->meetings[peer->index] = meeting;
    careless_note_link(host, peer);
    fabric->ops->connect(fabric, peer->index);
}

/* The list reaches the protocol thread a little later, as mail. */
static void show_list(struct host *host, const struct host *peer)
{
    if (host->has_heard && !configuration_is_newer(member_configuration(peer->node), &host->heard))
        return;
    host->heard_from = member_identity(peer->node);
    host->heard = *member_configuration(peer->node);
    host->has_heard = true;
    host_poke(host);
}

static void meet(struct host *a, struct host *b)
{
    struct world *world = a->world;
    const struct configuration *ours = member_configuration(a->node);
    const struct configuration *theirs = member_configuration(b->node);
    enum handshake_verdict verdict = configuration_handshake(ours, a->index, theirs, b->index);
    if (verdict != configuration_handshake(theirs, b->index, ours, a->index))
        world_fail(world, "hosts %d and %d disagree on their meeting", a->number, b->number);
    /* The daemon would not even pass such a list on, but the rule must hold without that. */
    if (verdict == HANDSHAKE_BEHIND) {
        show_list(a, b);
        show_list(b, a);
    } else if (verdict == HANDSHAKE_LINK && !have_other_ids(a, b) && has_no_link(a, b->index) &&
               has_no_link(b, a->index)) {
        end_of(a, b->index)->far_host = b->number;
        end_of(b, a->index)->far_host = a->number;
        uint64_t meeting = ++world->network.serial;
        connect_to(a, b, meeting);
        connect_to(b, a, meeting);
    }
}

static bool can_meet(const struct host *a, const struct host *b)
{
    return is_awake(a) && is_awake(b) && (looks_for(a, b) || looks_for(b, a)) &&
           end_of(a, b->index)->cut != ALL_LANES && end_of(b, a->index)->cut != ALL_LANES &&
           may_compare_lists(a, b);
}

void links_meet(void *subject, uint64_t unused)
{
    struct world *world = subject;
    FOR_MEMBERS (a, world->present) {
        FOR_MEMBERS (b, world->present & (member_bit(a) - 1)) {
            if (can_meet(&world->hosts[a], &world->hosts[b]) && !one_in(&world->agenda, 4))
                meet(&world->hosts[a], &world->hosts[b]);
        }
    }
    agenda_add(&world->agenda, draw_between(&world->agenda, 1, MILLISECOND), links_meet, world,
               unused);
}
