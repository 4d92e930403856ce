/* Recoveries at the worst moment and on the wrong members, and data folders that are put back. */
#include "tests/sim/script.h"

static void begin(struct world *world, int size, bool durable)
{
    world->settings.durable = durable;
    world->reckless = world->data_destroyed = true;
    script_begin(world, size);
}

/* Has the hosts that are not held down append, and leaves all that committed synced. */
static void append_some(struct world *world)
{
    uint64_t goal = world->ledger.tip->end.index + 3;
    while (world->ledger.tip->end.index < goal && !world->is_split) {
        world_heal(world, PHASE_MAJORITY, world->healthy);
        world_demand(world, world_serves_clients, "a healed majority does not append and read");
    }
    world->phase = PHASE_AUDIT;
    script_run_ms(world, 60);
}

static void power_off(struct host *host)
{
    script_hold_down(host);
    host_end(host, ENDING_POWER_LOSS);
}

static void wipe(struct host *host)
{
    script_hold_down(host);
    host->wiped = true;
    host_end(host, ENDING_WIPE);
}

static bool leads_a_recovery(const struct host *host)
{
    return host->node != NULL && host->node->context.replica->role == ROLE_LEADER;
}

/* Returns at the moment at which it has appended its notice. */
static void recover_on(struct host *host)
{
    script_run_ms(host->world, 20);
    careless_recover(host);
    for (int i = 0; !leads_a_recovery(host); i++) {
        host_require(host, i < 200000, "no progress: it does not recover");
        agenda_run(&host->world->agenda, MICROSECOND);
    }
}

/* Host 2 alone is left with entries that a majority had synced, and is down. The others run. */
static void leave_entries_with_one(struct world *world)
{
    begin(world, 3, one_in(&world->agenda, 2));
    script_hold_down(&world->hosts[0]);
    append_some(world);
    if (one_in(&world->agenda, 2))
        power_off(&world->hosts[2]);
    else
        script_hold_down(&world->hosts[2]);
    wipe(&world->hosts[1]);
    script_release(&world->hosts[0]);
    script_release(&world->hosts[1]);
}

static void heal_and_recover(struct world *world)
{
    script_heal(world);
    world_recover_if_stuck(world);
}

static bool add_if_aside(void *context, const char *name)
{
    struct host *host = context;
    struct files *files = sim_disk_files(host->disk);
    int handle = strncmp(name, "old-", 4) == 0 ? files->open(files, name) : -1;
    if (handle >= 0) {
        host->world->audited += (uint64_t)files->size(files, handle);
        files->close(files, handle);
    }
    return true;
}

static void a_member_that_was_left_out_sets_only_its_end_aside(struct world *world)
{
    leave_entries_with_one(world);
    struct host *absent = &world->hosts[2];
    uint64_t lost =
        world->ledger.tip->end.position - world->hosts[0].node->context.log->tail.position;
    recover_on(&world->hosts[0]);
    append_some(world);
    script_release(absent);
    script_settle(world);
    struct files *files = sim_disk_files(absent->disk);
    world->audited = 0;
    files->list(files, add_if_aside, absent);
    host_require(absent, world->audited == lost, "it has not set aside just what the log lacks");
    script_heal(world);
}

static void require_kept(struct world *world, const struct ledger_record *record)
{
    world_demand(world, world_serves_clients, "a healed cluster does not append and read");
    if (!record->committed)
        world_fail(world,
                   "an entry that a majority synced is lost, though a recovery could reach it");
}

/* Its notice would make its log the best by the usual ranking. */
static void a_recovery_is_cut_short_and_made_again_with_everybody(struct world *world)
{
    leave_entries_with_one(world);
    const struct ledger_record *synced = world->ledger.tip;
    recover_on(&world->hosts[0]);
    script_cut(world, 0, world->present, ALL_LANES);
    script_run_ms(world, 20);
    script_hold_down(&world->hosts[0]);
    script_release(&world->hosts[2]);
    world->hosts[1].paused_until_ns = world->agenda.now_ns + 30 * MILLISECOND;
    script_cut(world, 0, world->present, 0);
    script_release(&world->hosts[0]);
    script_run_ms(world, 60);
    heal_and_recover(world);
    require_kept(world, synced);
}

/* The recovery never commits, so it must take nothing from that log. */
static void a_better_log_returns_in_the_middle_of_a_recovery(struct world *world)
{
    leave_entries_with_one(world);
    const struct ledger_record *synced = world->ledger.tip;
    recover_on(&world->hosts[0]);
    world->hosts[0].disk_stalled_until_ns = world->agenda.now_ns + SECOND;
    world->hosts[1].disk_stalled_until_ns = world->agenda.now_ns + SECOND;
    script_release(&world->hosts[2]);
    script_run_ms(world, 40);
    host_end(&world->hosts[0], ENDING_POWER_LOSS);
    world->hosts[0].disk_stalled_until_ns = world->hosts[1].disk_stalled_until_ns = 0;
    script_run_ms(world, 100);
    heal_and_recover(world);
    require_kept(world, synced);
}

static bool has_committed_its_recovery(const struct host *host)
{
    const struct log *log = host->node->context.log;
    return log_rank(log).tail == log->tail.position;
}

/* Neither peer grants, so the leader is never established. It must go, or `recover` is refused. */
static void a_better_log_returns_just_after_a_recovery(struct world *world)
{
    struct host *hosts = world->hosts;
    begin(world, 3, false);
    script_hold_down(&hosts[0]);
    append_some(world);
    power_off(&hosts[2]);
    wipe(&hosts[1]);
    script_release(&hosts[0]);
    script_release(&hosts[1]);
    recover_on(&hosts[0]);
    for (int i = 0; !has_committed_its_recovery(&hosts[0]); i++) {
        host_require(&hosts[0], i < 2000000, "no progress: the recovery does not commit");
        agenda_run(&world->agenda, MICROSECOND);
    }
    script_cut(world, 0, member_bit(1), 1U << LANE_WRITES);
    script_release(&hosts[2]);
    script_run_ms(world, 10);
    power_off(&hosts[1]);
    heal_and_recover(world);
    world_demand(world, world_serves_clients, "a healed cluster does not append and read");
}

static void campaign_for_recovery(struct host *host)
{
    replica_recover(host->node->context.replica, view_highest_promise(host->node->context.view));
}

/* Beats can be stale, so the advice may pick a poor log. The votes must not. */
static void a_poor_log_stands_for_a_recovery(struct world *world)
{
    begin(world, 3, false);
    script_hold_down(&world->hosts[0]);
    append_some(world);
    const struct ledger_record *synced = world->ledger.tip;
    power_off(&world->hosts[2]);
    wipe(&world->hosts[1]);
    script_heal(world);
    world->phase = PHASE_AUDIT;
    script_run_ms(world, 40);
    world->hosts[2].paused_until_ns = world->agenda.now_ns + 2 * MILLISECOND;
    world->hosts[0].order = campaign_for_recovery;
    host_poke(&world->hosts[0]);
    script_run_ms(world, 40);
    heal_and_recover(world);
    require_kept(world, synced);
}

static void run_until_confirmed(struct host *host)
{
    for (int i = 0; log_recovery(host->node->context.log).era == 0; i++) {
        host_require(host, i < 200000, "no progress: it does not confirm its recovery");
        agenda_run(&host->world->agenda, MICROSECOND);
    }
}

/* Host 0 is sound by a confirmation that only it has. An election then brings back what it lost. */
static void an_election_undoes_a_recovery(struct world *world)
{
    begin(world, 3, false);
    struct host *source = &world->hosts[0];
    struct host *holder = &world->hosts[1];
    script_hold_down(&world->hosts[2]);
    append_some(world); /* so that host 0 has the better log, even after losing power */
    source->disk_stalled_until_ns = world->agenda.now_ns + SECOND;
    world_heal(world, PHASE_MAJORITY, member_bit(1));
    script_run_ms(world, 10);
    world->phase = PHASE_AUDIT;
    script_hold_down(holder);
    power_off(source);
    source->disk_stalled_until_ns = 0;
    script_release(source);
    script_release(&world->hosts[2]);
    recover_on(source);
    run_until_confirmed(source);
    script_cut(world, 0, world->present, ALL_LANES);
    script_release(holder);
    script_run_ms(world, 60);
    script_cut(world, 0, world->present, 1U << LANE_WRITES);
    script_run_ms(world, 20);
    script_hold_down(holder);
    script_hold_down(&world->hosts[2]);
    const struct log *log = source->node->context.log;
    host_require(source,
                 source->node->context.replica->standing != STANDING_SOUND ||
                     log_recovery(log).era != 0 ||
                     log->tail.position >= world->ledger.tip->end.position,
                 "it has given up the recovery that made it sound, and is still sound");
    heal_and_recover(world);
}

static void a_majority_recovers_after_a_removal(struct world *world)
{
    begin(world, 4, false);
    FOR_MEMBERS (number, world->present)
        world->hosts[number].disk_stalled_until_ns = world->agenda.now_ns + 15 * MILLISECOND;
    world->phase = PHASE_HEALED;
    operator_remove(world, 3);
    world_demand(world, operator_is_content, "a calm cluster does not change its members");
    world->change.kind = 0;
    FOR_MEMBERS (number, world->present)
        power_off(&world->hosts[number]);
    world_heal(world, PHASE_MAJORITY, without_member(0x7, world_draw_host(world, 0x7)));
    world_recover_if_stuck(world);
    world_demand(world, world_serves_clients, "a majority of the new list cannot recover");
    script_heal(world);
}

/* Hosts 1 and 2 sleep through their replacement, lose power, and are recovered by themselves. */
static void recover_removed_members(struct world *world)
{
    begin(world, 3, false);
    power_off(&world->hosts[1]);
    script_change(world, REQUEST_REMOVE_MEMBER, 1);
    script_change(world, REQUEST_ADD_MEMBER, 3);
    script_change(world, REQUEST_ADD_MEMBER, 4);
    script_settle(world);
    append_some(world);
    world->may_fork = true;
    FOR_MEMBERS (number, 0x19) {
        script_cut(world, number, 0x6, ALL_LANES);
        world->hosts[number].paused_until_ns = world->agenda.now_ns + 1000 * SECOND;
    }
    wipe(&world->hosts[2]);
    script_release(&world->hosts[1]);
    script_release(&world->hosts[2]);
    recover_on(&world->hosts[1]);
    script_run_ms(world, 40);
}

static void require_untouched(struct world *world, const struct ledger_record *tip,
                              uint32_t version)
{
    /* At first they hear only the others, so that host 2 alone can gather votes. */
    uint64_t promise = world->hosts[3].observed.promise;
    FOR_MEMBERS (number, 0x19) {
        host_end(&world->hosts[number], ENDING_KILL);
        script_cut(world, number, 0x19, ALL_LANES);
        script_cut(world, number, 0x6, 0);
    }
    script_run_ms(world, 200);
    host_require(&world->hosts[3], world->hosts[3].observed.promise == promise,
                 "it has given way to members that were removed");
    FOR_MEMBERS (number, 0x19)
        script_cut(world, number, 0x19, 0);
    script_run_ms(world, 400);
    FOR_MEMBERS (number, 0x19) {
        const struct host *host = &world->hosts[number];
        host_require(
            host,
            host->node != NULL && host->node->context.replica->standing == STANDING_SOUND &&
                host_era(host) == 0 && member_configuration(host->node)->version == version &&
                host->node->context.log->commit.position >= tip->end.position,
            "it has given way to members that were removed");
    }
}

/* Host 2 still has its seat, so it comes to link with the others, with the highest epoch of all. */
static void removed_members_are_recovered(struct world *world)
{
    recover_removed_members(world);
    require_untouched(world, world->ledger.tip, world->ledger.list->version);
}

static void add_learners(struct host *host)
{
    struct replica *replica = host->node->context.replica;
    struct configuration configuration = host->node->context.log->history.membership.latest;
    if (!replica_may_change_members(replica))
        return;
    configuration.members ^= member_bit(5);
    configuration.seats[5] = has_member(configuration.members, 5) ? seat_of(5) : (struct seat){0};
    replica_append_members(replica, &configuration);
}

static void removed_members_are_recovered_and_count_past_the_list(struct world *world)
{
    recover_removed_members(world);
    uint32_t version = world->ledger.list->version;
    struct host *leader = &world->hosts[1];
    for (int i = 0; member_configuration(leader->node)->version <= version; i++) {
        host_require(leader, i < 1000, "no progress: it does not change its members");
        leader->order = add_learners;
        script_run_ms(world, 2);
    }
    require_untouched(world, world->ledger.tip, version);
}

/* Gives host 2 a copy of its folder, from before entries that only it and host 0 have had. */
static void put_back_after_appends(struct world *world, bool is_noticed)
{
    begin(world, 3, true);
    struct host *host = &world->hosts[2];
    if (!is_noticed)
        script_hold_down(&world->hosts[1]);
    careless_copy_folder(host);
    script_hold_down(host);
    script_release(host);
    script_run_ms(world, 40);
    script_hold_down(&world->hosts[1]);
    append_some(world);
    script_hold_down(&world->hosts[0]);
    script_hold_down(host);
    sim_disk_copy(host->disk, host->copy);
    check_wipe(host);
    host->wiped = true;
}

static void require_blank(struct world *world)
{
    script_release(&world->hosts[1]);
    script_release(&world->hosts[2]);
    script_run_ms(world, 100);
    host_require(&world->hosts[2],
                 world->hosts[2].node->context.replica->standing == STANDING_BLANK,
                 "its folder was put back, and it is not blank");
    script_heal(world);
}

static void a_peer_has_seen_a_later_run(struct world *world)
{
    put_back_after_appends(world, true);
    host_end(&world->hosts[2], ENDING_POWER_LOSS);
    require_blank(world);
}

static void the_ring_has_seen_a_later_run(struct world *world)
{
    put_back_after_appends(world, false);
    require_blank(world);
}

static void a_fork_that_nothing_could_prevent_is_not_served(struct world *world)
{
    put_back_after_appends(world, false);
    host_end(&world->hosts[2], ENDING_POWER_LOSS);
    host_end(&world->hosts[0], ENDING_POWER_LOSS);
    world->may_fork = true;
    script_release(&world->hosts[1]);
    script_release(&world->hosts[2]);
    script_run_ms(world, 100);
    struct host *host = &world->hosts[0];
    struct log_point commit = world->ledger.tip->end;
    for (int starts = 0; starts < 2; starts++) {
        script_release(host);
        script_run_ms(world, starts == 0 ? 100 : 0);
        const struct replica *replica = host->node->context.replica;
        host_require(host, replica->log.tail.chain == commit.chain && !replica_may_serve(replica),
                     "it has given up what it knew to be committed, or goes on serving it");
        script_hold_down(host);
    }
}

static void all_stop_with_full_disks_and_lose_power(struct world *world)
{
    begin(world, 3, false);
    FOR_MEMBERS (number, world->present)
        sim_disk_set_limit(world->hosts[number].disk, sim_disk_used(world->hosts[number].disk));
    for (int round = 0; round < 2; round++) {
        world->phase = PHASE_HEALED;
        script_run_ms(world, 100);
        world->healthy = 0;
        FOR_MEMBERS (number, world->present)
            world->hosts[number].stop_asked = true;
        script_run_ms(world, 600);
        FOR_MEMBERS (number, world->present)
            host_end(&world->hosts[number], ENDING_POWER_LOSS);
        FOR_MEMBERS (number, world->present)
            script_release(&world->hosts[number]);
    }
    script_heal(world);
}

const struct scenario recovery_scenarios[] = {
    {"left-out", a_member_that_was_left_out_sets_only_its_end_aside},
    {"recovery-cut-short", a_recovery_is_cut_short_and_made_again_with_everybody},
    {"better-log-returns", a_better_log_returns_in_the_middle_of_a_recovery},
    {"better-log-returns-late", a_better_log_returns_just_after_a_recovery},
    {"poor-log-stands", a_poor_log_stands_for_a_recovery},
    {"recovery-undone", an_election_undoes_a_recovery},
    {"removal-then-blackout", a_majority_recovers_after_a_removal},
    {"removed-recover", removed_members_are_recovered},
    {"removed-count-on", removed_members_are_recovered_and_count_past_the_list},
    {"put-back-peer", a_peer_has_seen_a_later_run},
    {"put-back-ring", the_ring_has_seen_a_later_run},
    {"put-back-unseen", a_fork_that_nothing_could_prevent_is_not_served},
    {"full-stop", all_stop_with_full_disks_and_lose_power},
    {NULL, NULL},
};
