/*
 * Random workloads, with a fault at each disk operation in turn and more at random after it.
 * A model bounds what each reopening may find.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/disk.h"
#include "tests/sim/disk_file.h"
#include "tests/unit/store_support.h"

#define DEFAULT_WORKLOADS 16
#define STEPS 48
#define NO_FAULT UINT64_MAX

enum fault {
    FAULT_KILL,
    FAULT_POWER_LOSS,
    FAULT_IO_ERROR,
    FAULT_KINDS
};

/* A step widens the range before it calls the store, and narrows it once the call has returned. */
struct range {
    size_t low;
    size_t high;
};

/* The version surely saved, and the one being saved. Zero is none. */
struct versions {
    uint64_t saved;
    uint64_t saving;
};

struct world {
    uint64_t random;
    uint64_t segment_bytes;
    struct sim_disk *disk;
    struct store *store;

    uint64_t operations;
    uint64_t fault_at;
    enum fault fault;
    bool faulted; /* since the store was last opened */

    uint64_t last_version;
    struct versions state;
    struct versions history;
    bool is_restarting;
    struct log_point restart_point;
    struct reference log; /* the tail is at most its end */
    size_t promised;      /* and at least this */
    struct range first;
    struct range mark;
};

static uint64_t pick(struct world *world, uint64_t bound)
{
    return disk_random(&world->random, bound);
}

static void inject_fault(void *context, enum sim_disk_operation operation)
{
    struct world *world = context;
    if (world->operations++ != world->fault_at)
        return;
    if (world->fault == FAULT_KILL)
        sim_disk_kill(world->disk);
    else if (world->fault == FAULT_POWER_LOSS)
        sim_disk_lose_power(world->disk);
    else
        sim_disk_fail_next(world->disk, operation);
    world->faulted = true;
    /* Often soon enough to strike the recovery from this one. */
    world->fault_at += 1 + pick(world, pick(world, 2) ? 40 : 400);
    world->fault = (enum fault)pick(world, FAULT_KINDS);
}

/* Mostly small, sometimes beyond the room that the file has. */
static size_t history_length(uint64_t version)
{
    return version % 7 == 0 ? 9000 + 8 * version : 8 + version % 5 * 200;
}

static struct store_history next_history(struct world *world)
{
    world->history.saving = ++world->last_version;
    return history_version(world->last_version, history_length(world->last_version));
}

static enum store_result settle(struct versions *versions, enum store_result result)
{
    if (result == STORE_OK)
        versions->saved = versions->saving;
    if (result == STORE_FULL)
        versions->saving = versions->saved;
    return result;
}

static enum store_result step_save_state(struct world *world)
{
    world->state.saving = ++world->last_version;
    struct store_state state = state_version(world->state.saving);
    enum store_result result = store_save_state(world->store, &state);
    EXPECT(result != STORE_FULL || world->state.saved == 0);
    return settle(&world->state, result);
}

static enum store_result step_save_history(struct world *world)
{
    struct store_history history = next_history(world);
    enum store_result result = store_save_history(world->store, history);
    EXPECT(result != STORE_FULL || history.length > 4 * KIB);
    return settle(&world->history, result);
}

static void note_restart(struct world *world)
{
    reference_start(&world->log, world->restart_point);
    world->promised = 0;
    world->first = world->mark = (struct range){0, 0};
}

static enum store_result step_restart(struct world *world)
{
    /* From the same point, the old log's records would fit the new one. */
    world->restart_point = world->log.points[pick(world, 2) ? 0 : world->log.count];
    world->is_restarting = true;
    enum store_result result =
        store_restart(world->store, world->restart_point, next_history(world));
    if (result == STORE_OK)
        note_restart(world);
    world->is_restarting = result == STORE_FAILED;
    return settle(&world->history, result);
}

static enum store_result cut_to(struct world *world, size_t to)
{
    world->promised = min_u64(world->promised, to);
    world->mark.low = min_u64(world->mark.low, to);
    enum store_result result = store_cut(world->store, world->log.points[to]);
    EXPECT(result != STORE_FULL);
    if (result == STORE_OK) {
        world->log.count = to;
        world->mark.high = world->mark.low;
    }
    return result;
}

static size_t pick_cut(struct world *world, size_t latest)
{
    return latest - pick(world, min_u64(latest - world->first.low, 16) + 1);
}

static enum store_result step_cut(struct world *world)
{
    return cut_to(world, pick_cut(world, world->log.count));
}

static enum store_result append_batch(struct world *world, bool is_garbage)
{
    struct reference *log = &world->log;
    size_t from = log->count;
    /* Mostly a function of the place, so that leftovers of a cut or a tear would chain on. */
    for (uint64_t count = 1 + pick(world, 8); count > 0; count--) {
        size_t length = pick(world, 16) == 0 ? pick(world, 1500) : log->count * 37 % 150;
        reference_add(log, log->count % 5 == 4 ? RECORD_TRIM : RECORD_ENTRY, length);
    }
    struct slice batch = reference_slice(log, from, log->count);
    uint8_t *victim = (uint8_t *)batch.part[0] + pick(world, batch.length[0]);
    *victim ^= is_garbage;
    enum store_result result = append_records(world->store, log, from, log->count);
    *victim ^= is_garbage;

    if (result == STORE_FULL)
        log->count = from;
    return result == STORE_OK && is_garbage ? cut_to(world, pick_cut(world, from)) : result;
}

static enum store_result step_append(struct world *world)
{
    return append_batch(world, false);
}

static enum store_result step_append_garbage(struct world *world)
{
    return append_batch(world, true);
}

static enum store_result step_sync(struct world *world)
{
    world->mark.high = world->promised;
    enum store_result result = store_sync(world->store);
    EXPECT(result != STORE_FULL);
    if (result == STORE_OK) {
        world->mark.low = world->mark.high;
        world->promised = world->log.count;
    }
    return result;
}

static enum store_result step_trim(struct world *world)
{
    const struct log_point *points = world->log.points;
    uint64_t index = points[world->log.count - pick(world, world->log.count / 2 + 1)].index + 1;
    while (world->first.high < world->mark.low && points[world->first.high + 1].index < index)
        world->first.high++;
    enum store_result result = store_trim(world->store, from_entry(index));
    EXPECT(result != STORE_FULL);
    if (result == STORE_OK) {
        size_t first = reference_find(&world->log, store_first(world->store));
        EXPECT(first >= world->first.low && first <= world->first.high);
        world->first = (struct range){first, first};
    }
    return result;
}

static enum store_result step_patch(struct world *world)
{
    size_t from = pick_cut(world, world->log.count);
    if (from == world->log.count)
        return STORE_OK;
    struct slice good = reference_slice(&world->log, from, world->log.count);
    return store_patch(world->store, world->log.points[from], good.part[0], good.length[0]);
}

static enum store_result step_change_space(struct world *world)
{
    uint64_t room = pick(world, 2) * pick(world, 6000);
    uint64_t limit = pick(world, 2) ? SIM_DISK_UNLIMITED : sim_disk_used(world->disk) + room;
    sim_disk_set_limit(world->disk, limit);
    return STORE_OK;
}

static void check_state(struct world *world)
{
    struct versions *state = &world->state;
    if (found_state(world->store, state->saving))
        state->saved = state->saving;
    state->saving = state->saved;
    EXPECT(state->saved == 0 ? !store_found(world->store)->has_state
                             : found_state(world->store, state->saved));
}

static void check_history(struct world *world)
{
    struct versions *history = &world->history;
    if (found_history(world->store, history->saving, history_length(history->saving))) {
        history->saved = history->saving;
        if (world->is_restarting)
            note_restart(world);
    }
    world->is_restarting = false;
    history->saving = history->saved;
    EXPECT(history->saved == 0
               ? !store_found(world->store)->has_log
               : found_history(world->store, history->saved, history_length(history->saved)));
}

static void narrow(struct world *world, struct range *range, struct log_point found)
{
    size_t number = reference_find(&world->log, found);
    EXPECT(number >= range->low);
    EXPECT(number <= range->high);
    *range = (struct range){number, number};
}

/* What has been found once must stay, so this narrows the model to it. */
static void check_found(struct world *world)
{
    const struct store_found *found = store_found(world->store);
    EXPECT(!found->lost);
    check_state(world);
    check_history(world);
    if (!found->has_log)
        return;
    narrow(world, &world->first, found->first);
    narrow(world, &world->mark, found->mark);
    size_t tail = reference_find(&world->log, found->tail);
    EXPECT(tail >= world->promised);
    world->promised = world->log.count = tail;
}

static void reopen(struct world *world)
{
    do {
        store_close(world->store);
        EXPECT(sim_disk_open_handles(world->disk) == 0);
        sim_disk_resume(world->disk);
        world->faulted = false;
        struct error error;
        world->store = store_open(sim_disk_files(world->disk), world->segment_bytes, &error);
        if (world->store == NULL && !world->faulted)
            ck_abort_msg("%s %s", error.text, expect_note);
    } while (world->store == NULL);
    check_found(world);

    sim_disk_set_hook(world->disk, NULL, NULL);
    if (store_found(world->store)->has_log)
        expect_whole(world->store, &world->log);
    sim_disk_set_hook(world->disk, inject_fault, world);
}

static enum store_result step_lose_power(struct world *world)
{
    sim_disk_lose_power(world->disk);
    reopen(world);
    return STORE_OK;
}

static void take_step(struct world *world)
{
    static enum store_result (*const steps[])(struct world *) = {
        step_append,     step_append,     step_append,       step_append,         step_append,
        step_append,     step_append,     step_sync,         step_sync,           step_sync,
        step_sync,       step_cut,        step_trim,         step_trim,           step_patch,
        step_save_state, step_lose_power, step_save_history, step_append_garbage, step_change_space,
    };
    bool restarts = world->history.saved == 0 || pick(world, 40) == 0;
    enum store_result result =
        restarts ? step_restart(world) : steps[pick(world, sizeof steps / sizeof *steps)](world);
    EXPECT(sim_disk_open_handles(world->disk) <= 5);
    if (result == STORE_OK || result == STORE_FULL)
        return;
    EXPECT(result == STORE_FAILED && world->faulted);
    EXPECT(store_sync(world->store) == STORE_FAILED);
    reopen(world);
}

/* Gives the number of disk operations that the run made. */
static uint64_t run(uint64_t workload, uint64_t fault_at, enum fault fault)
{
    snprintf(expect_note, sizeof expect_note, "(workload %" PRIu64 ", fault %d at %" PRIu64 ")",
             workload, fault, fault_at);
    struct world world = {
        .random = workload,
        .segment_bytes = 256U << workload % 4,
        .disk = sim_disk_new(workload << 32 ^ fault_at),
        .fault_at = fault_at,
        .fault = fault,
    };
    reference_start(&world.log, (struct log_point){.chain = workload});
    sim_disk_set_hook(world.disk, inject_fault, &world);
    reopen(&world);
    for (int step = 0; step < STEPS; step++)
        take_step(&world);
    step_lose_power(&world);

    store_close(world.store);
    sim_disk_free(world.disk);
    reference_free(&world.log);
    return world.operations;
}

START_TEST(a_fault_at_any_operation_loses_nothing_promised)
{
    uint64_t operations = run((uint64_t)_i, NO_FAULT, FAULT_KILL);
    ck_assert_uint_gt(operations, STEPS);
    for (uint64_t fault_at = 0; fault_at < operations; fault_at++) {
        for (enum fault fault = 0; fault < FAULT_KINDS; fault++)
            run((uint64_t)_i, fault_at, fault);
    }
}
END_TEST

static bool found_producers(const struct store *store, const char *text)
{
    struct store_history found = store_found(store)->producers;
    return found.length == strlen(text) && memcmp(found.bytes, text, found.length) == 0;
}

/* A member trims on the strength of the table that it found. */
START_TEST(a_table_of_producers_that_was_found_outlasts_a_power_loss)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct sim_disk *disk = sim_disk_new(seed);
        struct store *store = open_store(sim_disk_files(disk), KIB);
        EXPECT_OK(store_restart(store, (struct log_point){0}, history_version(1, 8)));
        EXPECT_OK(store_save_producers(store, (struct store_history){"old", 3}));
        sim_disk_fail_next(disk, SIM_DISK_SYNC);
        EXPECT(store_save_producers(store, (struct store_history){"new", 3}) == STORE_FAILED);
        for (int life = 0; life < 2; life++) {
            store_close(store);
            sim_disk_resume(disk);
            store = open_store(sim_disk_files(disk), KIB);
            EXPECT(found_producers(store, "new"));
            sim_disk_lose_power(disk);
        }
        store_close(store);
        sim_disk_free(disk);
    }
}
END_TEST

/* An argument asks for that many workloads. */
int main(int argc, char **argv)
{
    int workloads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : DEFAULT_WORKLOADS;
    TCase *cases = tcase_create("crash");
    tcase_add_loop_test(cases, a_fault_at_any_operation_loses_nothing_promised, 0, workloads);
    tcase_add_test(cases, a_table_of_producers_that_was_found_outlasts_a_power_loss);
    return run_cases("store_crash", cases);
}
