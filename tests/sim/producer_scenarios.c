/* Attempts that come again when the table of producers is at its weakest. */
#include "tests/sim/script.h"

/* No client gets as far as this producer or sequence. */
#define PRODUCER ((uint64_t)1000 * LEDGER_CLIENTS + 1)
#define SEQUENCE LEDGER_ATTEMPTS
#define STRANGE_ORIGIN 1000000

/* From now on, the first client sends this attempt every so often. */
static void plant_stray(struct world *world, struct known_commit since)
{
    struct client *client = &world->clients[0];
    client->stray_count = 1;
    client->strays[0].operation.request = (struct request){
        .kind = REQUEST_APPEND,
        .flags = REQUEST_OPAQUE_ID,
        .producer = PRODUCER,
        .sequence = SEQUENCE,
        .append = {.since = since.index, .since_epoch = since.epoch},
    };
}

/* The attempt names entries that the next epoch's log never had, as it does after a recovery. */
static void an_attempt_names_indexes_that_are_used_again(struct world *world)
{
    script_make_calm(world, 3);
    world->settings.max_producers = 1;
    world_begin(world);
    world_demand(world, script_all_sound, "a calm cluster does not become sound");
    struct host *leader = script_leader(world);
    struct known_commit since = lineage_known_commit(leader->node->context.log);
    since.index += LEDGER_RECORDS;
    script_hold_down(leader);
    script_leader(world);
    plant_stray(world, since);
    script_run_ms(world, 300);
    world_heal(world, PHASE_HEALED, world->present);
}

static void only_an_absent_member_knows_an_id(struct world *world)
{
    script_make_calm(world, 3);
    world->settings.max_producers = SIM_MANY_PRODUCERS;
    world_begin(world);
    script_leader(world);
    plant_stray(world, (struct known_commit){0});
    script_run_ms(world, 200);
    script_hold_down(&world->hosts[0]);
    /* As after a checkpoint. */
    for (struct host *host = world->hosts + 1; host < world->hosts + world->size; host++) {
        struct log *log = &host->node->context.replica->log;
        producers_restart(&log->producers, log->tail.index);
        host->may_forget = true;
    }
    script_run_ms(world, 50);
    ledger_attempt(&world->ledger, PRODUCER, SEQUENCE)->undated = true;
    plant_stray(world, lineage_known_commit(script_leader(world)->node->context.log));
    script_run_ms(world, 200);
    if (world->ledger.table_lost)
        world_fail(world, "all have forgotten producers, without asking the one that knows");
    world_heal(world, PHASE_HEALED, world->present);
}

static bool has_long_log(struct world *world)
{
    const struct member *node = world->hosts[0].node;
    return node != NULL &&
           min_u64(node->copier.marked, node->context.log->commit.position) > 20 * KIB;
}

static bool has_trimmed(struct world *world)
{
    const struct member *node = world->hosts[0].node;
    return node->context.log->first.index > 0 && !node->disk.is_full &&
           !node->context.log->producers_owed && !node->copier.job.busy;
}

/* It has no peer to fetch the table from. */
static void a_lone_member_trims_a_full_disk_and_dies(struct world *world)
{
    script_make_calm(world, 1);
    world_begin(world);
    world_demand(world, has_long_log, "a calm cluster does not append");
    struct host *host = &world->hosts[0];
    sim_disk_set_limit(host->disk, sim_disk_used(host->disk));
    script_run_ms(world, 100);
    world->wanted_trim = host->node->context.log->commit.index + 1;
    world_demand(world, has_trimmed, "a trim frees no space");
    world->wanted_trim = 0;
    host_end(host, ENDING_KILL);
    world_heal(world, PHASE_HEALED, world->present);
    script_leader(world);
    host_require(host, host->node->context.log->producers.origin.start == 0,
                 "it has forgotten producers for a full disk");
}

/* As if a follower's session with that origin had forwarded it. */
static void forward_opaque(struct host *leader, uint64_t origin, uint64_t epoch, uint64_t sequence)
{
    struct {
        uint8_t head[sizeof(struct message_head) + sizeof(uint64_t)];
        struct request request;
    } message = {.request = {.kind = REQUEST_APPEND,
                             .flags = REQUEST_OPAQUE_ID,
                             .producer = PRODUCER,
                             .sequence = sequence,
                             .epoch = epoch,
                             .origin = origin}};
    int follower = (leader->node->context.settings.self + 1) % leader->world->size;
    forward_receive_requests(&leader->node->forwarder, follower, &message, sizeof message);
}

static bool takes_forwarded(struct world *world, struct host *leader, uint64_t origin,
                            uint64_t epoch)
{
    const struct log *log = leader->node->context.log;
    uint64_t last = log->tail.index;
    forward_opaque(leader, origin, epoch, SEQUENCE);
    script_run_ms(world, 10);
    return log->tail.index > last;
}

/* A stale epoch stands for any reason to turn one back that is gone when the next comes. */
static void an_opaque_append_follows_one_that_was_turned_back(struct world *world)
{
    world->settings.max_producers = SIM_MANY_PRODUCERS;
    struct host *leader = script_begin(world, 3);
    uint64_t epoch = replica_leading_epoch(leader->node->context.replica);
    if (takes_forwarded(world, leader, STRANGE_ORIGIN, epoch - 1) ||
        takes_forwarded(world, leader, STRANGE_ORIGIN, epoch))
        world_fail(world, "an opaque append has overtaken one that was turned back");
    if (!takes_forwarded(world, leader, STRANGE_ORIGIN + 1, epoch))
        world_fail(world, "a session that has resumed is still turned back");
    world_heal(world, PHASE_HEALED, world->present);
}

/* Its journal fills up with entries that are then cut. */
static void a_leader_loses_what_it_could_not_write(struct world *world)
{
    world->roomy_disks = true;
    world->settings.max_producers = SIM_MANY_PRODUCERS;
    struct host *leader = script_begin(world, 3);
    uint64_t epoch = replica_leading_epoch(leader->node->context.replica);
    script_cut(world, leader->number, world->present, 1U << LANE_WRITES);
    for (uint64_t sequence = 1; sequence <= 40; sequence++) {
        forward_opaque(leader, STRANGE_ORIGIN, epoch, sequence);
        if (sequence % 4 == 0)
            script_run_ms(world, 1);
    }
    script_cut(world, leader->number, world->present, ALL_LANES);
    script_run_ms(world, 200);
    script_heal(world);
}

const struct scenario producer_scenarios[] = {
    {"journal-cut", a_leader_loses_what_it_could_not_write},
    {"opaque-order", an_opaque_append_follows_one_that_was_turned_back},
    {"indexes-used-again", an_attempt_names_indexes_that_are_used_again},
    {"table-away", only_an_absent_member_knows_an_id},
    {"full-disk-producers", a_lone_member_trims_a_full_disk_and_dies},
    {NULL, NULL},
};
