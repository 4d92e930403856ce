/* The known traps of changing members, and of changing leaders. */
#include "tests/sim/script.h"

/* The peer of that rank, by index. */
static struct host *peer_of(const struct host *host, int rank)
{
    return &host->world->hosts[rank + (rank >= host->number)];
}

/* Asks that one member, for a few milliseconds. True if it has proposed the change. */
static bool ask(struct host *host, enum request_kind kind, int number)
{
    struct world *world = host->world;
    struct client *client = &world->clients[0];
    size_t lists = world->ledger.list_count;
    for (int tries = 0; tries < 8 && world->ledger.list_count == lists; tries++) {
        client_detach(client);
        client_attach(client, host);
        client_ask_change(client, (struct change){kind, number});
        script_run_ms(world, 1);
    }
    client_detach(client);
    return world->ledger.list_count > lists;
}

static void propose(struct host *leader, enum request_kind kind, int number)
{
    host_require(leader, ask(leader, kind, number), "no progress: it does not propose a change");
}

static bool all_vote(struct world *world)
{
    return world->ledger.list->voters == world->ledger.list->members;
}

/* A follower can pass a committed list back to the leader before the leader's chores have run. */
static void changes_keep_the_leader(struct world *world)
{
    struct host *leader = script_begin(world, 3);
    uint64_t epoch = replica_promise(leader->node->context.replica);
    for (int number = 3; number < SIM_MEMBERS; number++) {
        script_change(world, REQUEST_ADD_MEMBER, number);
        world_demand(world, all_vote, "a calm cluster does not promote a learner");
    }
    host_require(leader, replica_promise(leader->node->context.replica) == epoch,
                 "a change of members has ended its epoch");
    script_heal(world);
}

/*
 * Each list is one step from the same four, but two steps from the other. The second leader reaches
 * a majority of its own list, and only its epoch-start record keeps it from committing that.
 */
static void two_leaders_propose_different_changes(struct world *world)
{
    struct host *first = script_begin(world, 4);
    struct host *second = peer_of(first, 0);
    struct host *its_follower = peer_of(first, 1);
    struct host *bystander = peer_of(first, 2);
    script_cut(world, first->number, world->present, 1U << LANE_WRITES);
    propose(first, REQUEST_REMOVE_MEMBER, its_follower->number);
    script_hold_down(first);

    script_cut(world, bystander->number, world->present, 1U << LANE_WRITES);
    script_run_ms(world, 3);
    /* Or it would be told of the second list, and pass that on to the first leader. */
    script_cut(world, bystander->number, without_member(world->present, first->number), ALL_LANES);
    ask(second, REQUEST_REMOVE_MEMBER, first->number);
    script_run_ms(world, 3);
    script_hold_down(second);
    script_hold_down(its_follower);

    script_cut(world, first->number, world->present, 0);
    script_release(first);
    host_require(first, script_leader(world) == first, "it should have won by its own list");
    script_heal(world);
}

/* The others need its vote by their list, and it refuses them. By its own, it has none. */
static void a_removed_member_holds_the_only_best_log(struct world *world)
{
    struct host *leader = script_begin(world, 4);
    struct host *removed = peer_of(leader, (int)draw_below(&world->agenda, 3));
    script_cut(world, leader->number, without_member(world->present, removed->number),
               1U << LANE_WRITES);
    propose(leader, REQUEST_REMOVE_MEMBER, removed->number);
    script_hold_down(leader);
    world_heal(world, PHASE_MAJORITY, world->healthy);
    world_demand(world, world_serves_clients, "nobody leads if a removed member has the best log");
    host_require(removed, !has_member(world->ledger.list->members, removed->number),
                 "its removal should have committed");
    script_heal(world);
}

static bool a_promotion_is_proposed(struct world *world)
{
    return world->ledger.lists[world->ledger.list_count - 1].voters == 0xf;
}

static bool the_learner_has_a_later_epoch(struct world *world)
{
    return log_last_epoch(world->hosts[3].node->context.log) > world->ledger.tip->header.epoch;
}

/* The old leader needs its vote, by a promotion that the next leader has cut from its log. */
static void a_learner_holds_the_only_best_log(struct world *world)
{
    struct host *first = script_begin(world, 3);
    struct host *learner = &world->hosts[3];
    script_cut(world, 3, world->present, 1U << LANE_WRITES);
    script_change(world, REQUEST_ADD_MEMBER, 3);
    script_run_ms(world, 10);
    world->phase = PHASE_AUDIT;
    script_run_ms(world, 30);
    for (int voter = 0; voter < 3; voter++)
        script_cut(world, voter, 0x7, 1U << LANE_WRITES);
    script_cut(world, 3, world->present, 0);
    world_demand(world, a_promotion_is_proposed, "a calm cluster does not promote a learner");
    script_hold_down(learner);
    script_hold_down(first);
    script_run_ms(world, 3);
    script_release(learner);
    world_demand(world, the_learner_has_a_later_epoch, "two of three elect no leader");
    script_hold_down(&world->hosts[epoch_owner(log_last_epoch(learner->node->context.log))]);
    script_release(first);
    world_heal(world, PHASE_MAJORITY, world->healthy);
    world_demand(world, world_serves_clients, "nobody leads if a learner has the best log");
    script_heal(world);
}

static void require_blank(const struct host *host)
{
    host_require(host, host->node->context.replica->standing == STANDING_BLANK,
                 "it is no longer blank, though there is a member that it has not heard");
}

static void wipe(struct host *host)
{
    host->wiped = host->world->data_destroyed = true;
    host_end(host, ENDING_WIPE);
    host_start(host, 0);
}

/* For all that it can tell, the addition has committed, and the newcomer has had its promise. */
static void a_member_is_wiped_with_a_change_in_doubt(struct world *world)
{
    struct host *leader = script_begin(world, 3);
    script_cut(world, leader->number, world->present, 1U << LANE_WRITES);
    propose(leader, REQUEST_ADD_MEMBER, 3);
    wipe(peer_of(leader, 0));
    script_run_ms(world, 20);
    require_blank(peer_of(leader, 0));
    script_heal(world);
}

/* They wait to hear from the newcomer, who waits to be added. The leader must allow a recovery. */
static void a_majority_is_wiped_with_a_change_in_doubt(struct world *world)
{
    world->reckless = true;
    struct host *leader = script_begin(world, 3);
    script_cut(world, leader->number, world->present, 1U << LANE_WRITES);
    propose(leader, REQUEST_ADD_MEMBER, 3);
    wipe(peer_of(leader, 0));
    wipe(peer_of(leader, 1));
    script_heal(world);
    world_recover_if_stuck(world);
}

/* By the list that the removed one still has, the two have heard from everybody. */
static void a_wiped_member_first_meets_a_removed_one(struct world *world)
{
    struct host *wiped = script_begin(world, 2);
    struct host *removed = peer_of(wiped, 0);
    script_hold_down(removed);
    propose(wiped, REQUEST_REMOVE_MEMBER, removed->number);
    script_change(world, REQUEST_ADD_MEMBER, 2);
    script_change(world, REQUEST_ADD_MEMBER, 3);
    script_settle(world);

    uint16_t newcomers = member_bit(2) | member_bit(3);
    script_cut(world, wiped->number, newcomers, ALL_LANES);
    script_release(removed);
    wipe(wiped);
    script_run_ms(world, 30);
    script_cut(world, wiped->number, member_bit(2), 0);
    script_run_ms(world, 30);
    require_blank(wiped);
    script_heal(world);
}

/* The two sound members are a majority of the list that only the best log has, but not of theirs.
 */
static void a_recovery_is_needed_with_a_change_in_doubt(struct world *world)
{
    world->settings.durable = false;
    world->reckless = true;
    struct host *leader = script_begin(world, 4);
    struct host *removed = peer_of(leader, 0);
    script_cut(world, leader->number, world->present, 1U << LANE_WRITES);
    propose(leader, REQUEST_REMOVE_MEMBER, removed->number);
    script_run_ms(world, 3);
    host_end(leader, ENDING_POWER_LOSS);
    host_end(removed, ENDING_POWER_LOSS);
    script_heal(world);
    world_recover_if_stuck(world);
}

/* If the removed one had stopped for good, the other's old list would never have a majority. */
static void the_last_voter_loses_power_after_a_removal(struct world *world)
{
    world->settings.durable = false;
    world->reckless = true;
    struct host *leader = script_begin(world, 2);
    leader->disk_stalled_until_ns = world->agenda.now_ns + SECOND;
    propose(leader, REQUEST_REMOVE_MEMBER, peer_of(leader, 0)->number);
    script_run_ms(world, 20);
    host_end(leader, ENDING_POWER_LOSS);
    script_heal(world);
    world_recover_if_stuck(world);
}

static bool all_have_trimmed_the_change(struct world *world)
{
    world->wanted_trim = one_in(&world->agenda, 8) ? world->ledger.tip->end.index : 0;
    FOR_MEMBERS (number, world->ledger.list->voters & world->healthy) {
        struct log_point first = world->hosts[number].node->context.log->first;
        if (ledger_find(&world->ledger, first)->list->version == 1)
            return false;
    }
    return true;
}

static void a_checkpoint_skips_a_change(struct world *world)
{
    struct host *absent = peer_of(script_begin(world, 3), 0);
    script_hold_down(absent);
    script_change(world, REQUEST_ADD_MEMBER, 3);
    world_heal(world, PHASE_CHAOS, world->healthy); /* for the clients to append again */
    world_demand(world, all_have_trimmed_the_change, "a calm cluster does not trim");
    world->wanted_trim = 0;
    absent->disk_stalled_until_ns = world->agenda.now_ns + SECOND;
    script_release(absent);
    script_run_ms(world, 20);
    host_end(absent, ENDING_KILL);
    script_heal(world);
}

/* Its old holder slept through its removal, and wakes among members that list its index. */
static void an_index_goes_to_another_host(struct world *world)
{
    script_begin(world, 3);
    struct host *old = &world->hosts[draw_below(&world->agenda, 3)];
    old->paused_until_ns = world->agenda.now_ns + 1000 * SECOND;
    script_change(world, REQUEST_REMOVE_MEMBER, old->number);
    script_change(world, REQUEST_ADD_MEMBER, old->number + SIM_MEMBERS);
    script_heal(world);
}

static bool one_cannot_keep_up(struct world *world)
{
    const struct member *node = world->hosts[2].node;
    return node->disk.is_full ||
           node->context.log->tail.position + 2 * script_leader(world)->memory.ring_bytes <
               world->ledger.tip->end.position;
}

/* It is alive, sound and open to the leader, yet every commit would have to wait for it. */
static void a_removal_would_leave_a_laggard_needed(struct world *world)
{
    script_begin(world, 3);
    struct host *laggard = &world->hosts[2];
    world_heal(world, PHASE_CHAOS, world->healthy); /* for the clients to append again */
    if (one_in(&world->agenda, 2))
        laggard->disk_stalled_until_ns = world->agenda.now_ns + 1000 * SECOND;
    else
        sim_disk_set_limit(laggard->disk, sim_disk_used(laggard->disk));
    world_demand(world, one_cannot_keep_up, "a calm cluster does not append");
    world->phase = PHASE_AUDIT;
    script_run_ms(world, 5);
    struct host *leader = script_leader(world);
    host_require(leader, !ask(leader, REQUEST_REMOVE_MEMBER, peer_of(leader, 0)->number),
                 "it has proposed a list under which it cannot commit");
    script_heal(world);
}

static void a_deposed_leader_is_asked_to_read(struct world *world)
{
    struct host *leader = script_begin(world, 3);
    struct client *client = &world->clients[0];
    leader->paused_until_ns = world->agenda.now_ns + 1000 * SECOND;
    script_cut(world, leader->number, world->present, ALL_LANES);
    world_heal(world, PHASE_MAJORITY, without_member(world->present, leader->number));
    world_demand(world, world_serves_clients, "a healed majority does not append and read");
    world->phase = PHASE_AUDIT;
    leader->paused_until_ns = 0;
    client_detach(client);
    client_attach(client, leader);
    client_ask_barrier(client);
    script_run_ms(world, 5);
    script_heal(world);
}

static bool somebody_keeps_losing(struct world *world)
{
    FOR_MEMBERS (i, world->present) {
        if (world->hosts[i].node != NULL &&
            world->hosts[i].node->context.replica->campaigns_lost >= 2)
            return true;
    }
    return false;
}

static bool somebody_has_stalled(struct world *world)
{
    FOR_MEMBERS (i, world->present) {
        if (world->hosts[i].node != NULL && world->hosts[i].node->leadership.unfit_until_ns != 0)
            return true;
    }
    return false;
}

/* Two unfit members, which cannot hear each other, want the vote of one with a poor log. */
static void a_stalled_leader_lets_one_that_once_lost_go_first(struct world *world)
{
    struct host *staller = script_begin(world, 3);
    int loser = peer_of(staller, 0)->number;
    int voter = peer_of(staller, 1)->number;
    script_heal(world);
    script_cut(world, voter, world->present, 1U << LANE_WRITES);
    world_demand(world, world_serves_clients, "two of three do not append");
    script_hold_down(staller);
    network_cut(&world->network, voter, loser, 1U << LANE_MESSAGES);
    network_cut(&world->network, loser, voter, 0);
    world_demand(world, somebody_keeps_losing, "no campaign is lost");

    script_cut(world, loser, world->present, ALL_LANES);
    script_release(staller);
    script_run_ms(world, 100);
    script_cut(world, loser, member_bit(voter), 0);
    world_demand(world, somebody_has_stalled, "a leader that cannot write does not make way");
    script_leader(world);
    script_heal(world);
}

const struct scenario member_scenarios[] = {
    {"calm-changes", changes_keep_the_leader},
    {"two-leaders", two_leaders_propose_different_changes},
    {"removed-best-log", a_removed_member_holds_the_only_best_log},
    {"learner-best-log", a_learner_holds_the_only_best_log},
    {"wiped-in-doubt", a_member_is_wiped_with_a_change_in_doubt},
    {"most-wiped-in-doubt", a_majority_is_wiped_with_a_change_in_doubt},
    {"wiped-meets-removed", a_wiped_member_first_meets_a_removed_one},
    {"recovery-in-doubt", a_recovery_is_needed_with_a_change_in_doubt},
    {"last-voter-loses-power", the_last_voter_loses_power_after_a_removal},
    {"checkpoint-skips-change", a_checkpoint_skips_a_change},
    {"index-reused", an_index_goes_to_another_host},
    {"laggard-needed", a_removal_would_leave_a_laggard_needed},
    {"deposed-read", a_deposed_leader_is_asked_to_read},
    {"two-unfit", a_stalled_leader_lets_one_that_once_lost_go_first},
    {NULL, NULL},
};
