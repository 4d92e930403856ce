/* An operator who recovers on a whim, mixes up data folders, and runs any release anywhere. */
#include "tests/sim/world.h"

/* As the refusal of a recovery advises. */
static void wipe_if_partial(void *subject, uint64_t unused)
{
    (void)unused;
    struct host *host = subject;
    if (host->node != NULL && !host->stepping && log_is_partial(host->node->context.log))
        faults_wipe(host);
}

static void order_recovery(struct host *host)
{
    int source = NO_MEMBER;
    struct world *world = host->world;
    struct replica *replica = host->node->context.replica;
    enum reply_status status = replica_ask_recovery(replica, (struct recover_body){0}, &source);
    FOR_MEMBERS (number, status == REPLY_DAMAGED ? world->present : 0) {
        if (world->hosts[number].index == source && world->hosts[number].node != NULL)
            agenda_add(&world->agenda, 0, wipe_if_partial, &world->hosts[number], 0);
    }
    if (status != REPLY_OK)
        return;
    if (!world->has_looked)
        world->shown_last = replica->view->beats[source].last_index;
    world->has_looked = false;
    replica_ask_recovery(replica, (struct recover_body){1, world->shown_last}, &source);
    context_ready(&host->node->context, WORK_ROLE);
}

/* On any host that runs, though it may have been removed long ago. */
bool careless_recover(struct host *host)
{
    if (!host->world->reckless || host->node == NULL || host->foreign)
        return false;
    host->order = order_recovery;
    host_poke(host);
    return true;
}

static void recover_later(void *subject, uint64_t unused)
{
    (void)unused;
    struct world *world = subject;
    if (world->phase == PHASE_CHAOS)
        careless_recover(&world->hosts[world_draw_host(world, world->present)]);
}

/* The rest lose what they can, and are recovered without waiting for the one with the best log. */
bool careless_recover_without(struct host *absent)
{
    struct world *world = absent->world;
    struct agenda *agenda = &world->agenda;
    if (!world->reckless || absent->node == NULL)
        return false;
    uint64_t away_ns = draw_between(agenda, 10, 60) * MILLISECOND;
    absent->paused_until_ns = agenda->now_ns + away_ns;
    FOR_MEMBERS (number, without_member(world->present, absent->number)) {
        struct host *host = &world->hosts[number];
        host->lossy |= !world->settings.durable;
        if (!host->stepping && !host->removed && faults_may_wipe(host) && one_in(agenda, 3))
            faults_wipe(host);
        else
            host_end(host, ENDING_POWER_LOSS);
        agenda_add(agenda, draw_below(agenda, 3 * MILLISECOND), host_start, host, 0);
    }
    for (int i = 0; i < 6; i++)
        agenda_add(agenda, draw_below(agenda, away_ns), recover_later, world, 0);
    return true;
}

bool careless_copy_folder(struct host *host)
{
    if (host->node == NULL || host->foreign || host->flipped || host->rolled_back_to != 0 ||
        sim_disk_is_down(host->disk))
        return false;
    if (host->copy == NULL)
        host->copy = sim_disk_new(0);
    sim_disk_copy(host->copy, host->disk);
    host->copied_run = store_found(host->store)->state.runs.count;
    host->copied_wipes = host->wipes;
    host->stop_asked = !one_in(&host->world->agenda, 4);
    host_poke(host);
    return true;
}

static bool has_seen_later_run(const struct host *peer, const struct host *host, uint64_t count)
{
    return peer->node != NULL && !peer->foreign &&
           runs_of_peer(&peer->node->context.replica->claims.runs, member_configuration(peer->node),
                        host->index)
                   .count > count;
}

static bool all_have_seen_later_run(const struct host *host)
{
    const struct world *world = host->world;
    FOR_MEMBERS (number,
                 without_member(world->ledger.list->members & world->present, host->number)) {
        if (!has_seen_later_run(&world->hosts[number], host, host->copied_run))
            return false;
    }
    return true;
}

/* Mostly when that can be noticed. If it cannot, nothing is left but never to serve the fork. */
bool careless_put_folder_back(struct host *host)
{
    struct world *world = host->world;
    if (host->copy == NULL || host->copied_wipes != host->wipes || host->stepping ||
        host->removed || host->doom != ENDING_NONE || !faults_may_wipe(host) ||
        (!all_have_seen_later_run(host) && !(world->reckless && one_in(&world->agenda, 4))))
        return false;
    world_trace(world, "[%d] gets its folder of run %ju back", host->number,
                (uintmax_t)host->copied_run);
    host_end(host, one_in(&world->agenda, 2) ? ENDING_KILL : ENDING_POWER_LOSS);
    sim_disk_copy(host->disk, host->copy);
    check_wipe(host);
    host->rolled_back_to = host->copied_run;
    host->lossy = host->wiped = world->data_destroyed = true;
    world->tally.rollbacks++;
    return true;
}

void careless_note_link(struct host *host, const struct host *peer)
{
    struct world *world = host->world;
    if (host->rolled_back_to != 0 && !has_seen_later_run(peer, host, host->rolled_back_to))
        world->may_fork = world->reckless = true;
}

/* It has no log, but a list that outranks any of ours, and perhaps no id to give it away. */
static struct store_state foreign_state(struct host *host)
{
    struct agenda *agenda = &host->world->agenda;
    struct store_state state = {
        .cluster_id = one_in(agenda, 2) ? draw_bits(agenda) | 1 : 0,
        .ceiling = (uint64_t)1 << 40 | EPOCH_OWNER_MASK,
        .member = (uint32_t)host->index,
        .standing = (uint32_t)draw_between(agenda, STANDING_BLANK, STANDING_SOUND),
    };
    uint16_t others = (uint16_t)draw_bits(agenda) & host->world->ledger.list->members;
    list_make_provisional(&state.configuration, others);
    state.configuration.members |= member_bit(host->index);
    state.configuration.voters = state.configuration.members;
    state.configuration.seats[host->index] = seat_of(host->number);
    state.configuration.generation = draw_below(agenda, 2) << 40;
    state.configuration.version = 1000;
    configuration_advance(&state.configuration, 0);
    return state;
}

bool careless_swap_folder(struct host *host)
{
    if (host->stepping || host->doom != ENDING_NONE || host->removed || host->file == 0 ||
        !faults_may_wipe(host))
        return false;
    FOR_MEMBERS (number, host->world->present) {
        if (host->world->hosts[number].foreign)
            return false;
    }
    faults_wipe(host);
    struct error error;
    struct store_state state = foreign_state(host);
    struct store *store =
        store_open(sim_disk_files(host->disk), host->world->segment_bytes, &error);
    host->foreign = store != NULL && store_save_state(store, &state) == STORE_OK;
    store_close(store);
    if (!host->foreign)
        faults_wipe(host);
    return host->foreign;
}

bool careless_change_release(struct host *host)
{
    struct agenda *agenda = &host->world->agenda;
    if (host->stepping)
        return false;
    host_end(host, ENDING_KILL);
    host->level = one_in(agenda, 4) ? (uint32_t)draw_between(agenda, FIRST_LEVEL, SIM_HIGHEST_LEVEL)
                                    : (uint32_t)min_u64(host->level + 1, SIM_HIGHEST_LEVEL);
    return true;
}

static bool has_gone_astray(struct host *host)
{
    struct ledger *ledger = &host->world->ledger;
    const struct replica *replica = host->node->context.replica;
    if (replica->standing == STANDING_FORKED)
        return true;
    struct ledger_record *tail = ledger_find(ledger, replica->log.tail);
    uint64_t cluster_id = member_identity(host->node).cluster_id;
    return (replica->disputed != 0 && !ledger_leads_to(ledger->tip, tail)) ||
           (cluster_id != 0 && ledger->cluster_id != 0 && cluster_id != ledger->cluster_id);
}

/* If every voter is in dispute, those that only lack the end of the committed log are kept. */
void careless_tidy_up(struct world *world)
{
    struct ledger *ledger = &world->ledger;
    uint16_t astray = 0;
    uint16_t behind = 0;
    FOR_MEMBERS (number, world->may_fork ? world->present : 0) {
        struct host *host = &world->hosts[number];
        if (host->node == NULL || host->stepping || !has_gone_astray(host))
            continue;
        astray |= member_bit(number);
        const struct ledger_record *tail =
            ledger_find(ledger, host->node->context.replica->log.tail);
        if (tail != NULL && tail->committed)
            behind |= member_bit(number);
    }
    if ((ledger->list->voters & ~astray) == 0)
        astray &= ~behind;
    FOR_MEMBERS (number, astray)
        faults_wipe(&world->hosts[number]);
}
