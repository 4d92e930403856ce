/* Full disks, kills at the worst moment, and recoveries. */
#include "tests/sim/script.h"

static void fill_disk(struct host *host)
{
    sim_disk_set_limit(host->disk, sim_disk_used(host->disk));
}

static bool all_have_trimmed(struct world *world)
{
    for (int i = 0; i < world->size; i++) {
        const struct member *node = world->hosts[i].node;
        if (has_member(world->healthy, i) &&
            (node == NULL || node->context.log->first.position < 20 * KIB))
            return false;
    }
    return true;
}

static void trim_up_to(struct world *world, uint64_t index)
{
    world->wanted_trim = index;
    world_demand(world, all_have_trimmed, "a trim frees no space");
}

static void full_disks_are_trimmed_after_restarts(struct world *world)
{
    world->names_no_user = true;
    script_begin_busy(world, 3);
    uint64_t index = world->hosts[0].node->context.log->commit.index;
    for (int i = 1; i < world->size; i++)
        index = min_u64(index, world->hosts[i].node->context.log->commit.index);
    for (int i = 0; i < world->size; i++)
        fill_disk(&world->hosts[i]);
    script_run_ms(world, 100);
    for (int restarts = 0; restarts < 12; restarts++) {
        script_end_all(world, world->settings.durable ? ENDING_POWER_LOSS : ENDING_KILL);
        script_run_ms(world, 60);
    }
    trim_up_to(world, index);
    script_resume_clients(world);
}

static void a_full_member_returns_behind_the_trim(struct world *world)
{
    script_begin_busy(world, 3);
    struct host *host = &world->hosts[2];
    fill_disk(host);
    script_run_ms(world, 30);
    script_hold_down(host);
    script_run_ms(world, 200);
    trim_up_to(world, world->ledger.tip->end.index);
    script_run_ms(world, 20);
    script_resume_clients(world);
    script_release(host);
}

static void a_wiped_member_gets_only_beats_from_a_peer(struct world *world)
{
    int leader = script_begin(world, 3)->number;
    struct host *wiped = &world->hosts[(leader + 1) % 3];
    script_cut(world, wiped->number, member_bit((leader + 2) % 3), 1U << LANE_MESSAGES);
    host_end(wiped, ENDING_WIPE);
    script_run_ms(world, 100);
    host_require(wiped, wiped->node->context.replica->standing == STANDING_BLANK,
                 "it is no longer blank, though a peer has yet to say which run it saw");
    host_require(wiped,
                 !has_member(view_own_beat(wiped->node->context.view)->heard, (leader + 2) % 3),
                 "it does not show which peer it waits for");
    script_heal(world);
}

static void a_wiped_founder_does_not_stand_for_everybody(struct world *world)
{
    world->settings.durable = false;
    world->reckless = world->data_destroyed = true;
    script_begin_busy(world, 5);
    script_end_all(world, ENDING_POWER_LOSS);
    world_heal(world, PHASE_HEALED, world->present);
    world_recover_if_stuck(world);
    world->phase = PHASE_AUDIT;
    world_demand(world, world_all_caught_up, "a recovered cluster does not catch up");

    int founder = script_leader(world)->index;
    int other = (founder + 1) % world->size;
    uint16_t rest = without_member(without_member(world->present, founder), other);
    script_cut(world, founder, rest, ALL_LANES);
    script_cut(world, other, rest, ALL_LANES);
    host_end(&world->hosts[founder], ENDING_WIPE);
    host_end(&world->hosts[other], ENDING_WIPE);
    script_run_ms(world, 100);
    script_cut(world, founder, rest, 0);
    script_run_ms(world, 100);
    if (world->hosts[other].node->context.replica->standing != STANDING_BLANK)
        world_fail(world, "a wiped member is no longer blank, though it has heard only one peer");
    world_heal(world, PHASE_HEALED, world->present);
}

/* The copy is done, but its member has yet to hear of that. */
static bool has_saved_producers_ahead(const struct host *host)
{
    if (host->node == NULL)
        return false;
    const struct disk_job *job = &host->node->copier.job;
    return job->busy && job->copy.log.producers_saved && job->copy.log.first.index > 0 &&
           job->copy.log.commit.position > log_stored(host->node->context.log).position;
}

static void begin_alone_and_trimming(struct world *world)
{
    script_make_calm(world, 1);
    world->settings.durable = false;
    world->settings.max_producers = SIM_MANY_PRODUCERS;
    world->settings.retain_bytes = 1000;
    world->segment_bytes = 500;
    world->roomy_disks = true;
    world_begin(world);
}

static void a_member_dies_again_and_again_as_it_trims(struct world *world)
{
    begin_alone_and_trimming(world);
    struct host *host = &world->hosts[0];
    for (int i = 0; i < 20; i++) {
        host->doom = ENDING_KILL;
        host->doom_on_disk = true;
        host->doom_in = draw_below(&world->agenda, 100);
        script_run_ms(world, 20);
    }
    world_heal(world, PHASE_HEALED, world->present);
}

static void a_member_dies_as_it_saves_its_producers(struct world *world)
{
    begin_alone_and_trimming(world);
    for (int i = 0; !has_saved_producers_ahead(&world->hosts[0]); i++) {
        if (i == 2000000)
            world_fail(world, "the scenario found no moment to strike");
        agenda_run(&world->agenda, MICROSECOND);
    }
    script_end_all(world, ENDING_KILL);
    script_resume_clients(world);
}

/* As an earlier leader may leave one: whole, and with the index that comes next. */
static void a_record_of_another_history_lies_at_the_tail(struct world *world)
{
    struct host *leader = script_begin(world, 3);
    const struct log *log = world->hosts[(leader->number + 1) % 3].node->context.log;
    struct log_point elsewhere = {log->tail.position, log->tail.index, ~log->tail.chain};
    struct record record = {.kind = RECORD_ENTRY, .epoch = log_promise(log)};
    record_write(&log->ring, elsewhere, &record, slice_of(NULL, 0));
    script_run_ms(world, 20);
    script_heal(world);
}

/* Its adapter never placed the writes from its log's tail up to `end`. */
static void fail_adapter(struct host *victim, const struct host *leader, uint64_t end,
                         bool is_noticed)
{
    const struct log *log = victim->node->context.log;
    for (uint64_t at = log->tail.position; at < end; at++)
        log->ring.bytes[ring_offset(&log->ring, at)] = 0;
    victim->lossy = victim->world->data_destroyed = true;
    if (is_noticed)
        victim->keep.write_losses.count++;
    else
        victim->keep.write_losses.granted_on = GRANTED_ON_UNKNOWN;
    network_break(&victim->world->network, victim->number, leader->number);
}

/*
 * The leader commits on one follower's word alone, and stays down. That one's adapter fails. It is
 * killed after `lives_ms`, if that is before its disk can say so.
 */
static void lose_acknowledged_writes(struct world *world, uint64_t lives_ms)
{
    const uint64_t stall_ms = 30;
    world->settings.durable = false;
    script_begin_busy(world, 3);
    struct host *leader = script_leader(world);
    struct host *victim = &world->hosts[(leader->number + 1) % 3];
    struct host *absent = &world->hosts[(leader->number + 2) % 3];
    script_hold_down(absent);
    script_run_ms(world, 20);
    victim->paused_until_ns = world->agenda.now_ns + 2 * MILLISECOND;
    script_run_ms(world, 1);
    script_hold_down(leader);

    bool is_noticed = lives_ms > 0 || one_in(&world->agenda, 2);
    fail_adapter(victim, leader, world->ledger.tip->end.position, is_noticed);
    victim->disk_stalled_until_ns = world->agenda.now_ns + stall_ms * MILLISECOND;
    script_run_ms(world, lives_ms);
    if (lives_ms < stall_ms)
        host_end(victim, ENDING_KILL);
    script_release(absent);
    script_run_ms(world, 150);
    script_heal(world);
}

static void an_adapter_fails(struct world *world)
{
    lose_acknowledged_writes(world, 30);
}

/* Before its fabric has noticed, before it has revoked, or after. */
static void an_adapter_fails_and_its_member_dies(struct world *world)
{
    lose_acknowledged_writes(world, one_in(&world->agenda, 2) ? 0 : 10);
}

/* Beyond the hole lie more than a span of records, the last of which no other member has. */
static void an_adapter_leaves_a_hole(struct world *world)
{
    world->settings.durable = false;
    script_begin_busy(world, 5);
    struct host *leader = script_leader(world);
    struct host *victim = &world->hosts[(leader->number + 4) % 5];
    const struct log *log = victim->node->context.log;
    victim->paused_until_ns = world->agenda.now_ns + SECOND;
    uint64_t far = log->tail.position + 2 * log->write_span;
    for (int i = 0; i < 20000 && leader->node->context.log->tail.position < far; i++)
        agenda_run(&world->agenda, MICROSECOND);
    for (int i = 1; i <= 3; i++)
        host_end(&world->hosts[(leader->number + i) % 5], ENDING_KILL);
    agenda_run(&world->agenda, 200 * MICROSECOND);
    script_hold_down(leader);
    fail_adapter(victim, leader, log->tail.position + sizeof(uint64_t), true);
    victim->paused_until_ns = 0;
    script_run_ms(world, 150);
    script_heal(world);
}

const struct scenario disk_scenarios[] = {
    {"adapter-fails", an_adapter_fails},
    {"adapter-fails-then-kill", an_adapter_fails_and_its_member_dies},
    {"adapter-leaves-hole", an_adapter_leaves_a_hole},
    {"full-disks", full_disks_are_trimmed_after_restarts},
    {"full-behind-trim", a_full_member_returns_behind_the_trim},
    {"wiped-gets-only-beats", a_wiped_member_gets_only_beats_from_a_peer},
    {"wiped-founder", a_wiped_founder_does_not_stand_for_everybody},
    {"killed-saving-producers", a_member_dies_as_it_saves_its_producers},
    {"killed-trimming", a_member_dies_again_and_again_as_it_trims},
    {"stray-record", a_record_of_another_history_lies_at_the_tail},
    {NULL, NULL},
};
