/* Rule 15: the registry along the log, and how far it lets the disk trim. */
#include <stdlib.h>

#include "tests/unit/replica_support.h"

static struct rig *const rig = &rigs[0];
static struct replica *const replica = &rigs[0].replica;
static struct log *const own = &rigs[0].replica.log;

static void setup(void)
{
    start_rigs(3);
    give_epoch(rig, 0x10, 8);
    history_raise_level(&own->history, MACHINES_LEVEL);
}

/* Appends a trim of all entries so far, with a machine that needs the log from `from`. */
static uint64_t add_registry(struct log_point from)
{
    struct {
        uint64_t oldest_index;
        struct registry registry;
    } trim = {own->tail.index + 1,
              {1, 1, {{.id = 1, .next_index = from.index + 1, .from = from, .name = "m"}}}};
    struct record record = {.kind = RECORD_TRIM, .epoch = 0x10};
    log_append(own, &record, slice_of(&trim, sizeof(uint64_t) + registry_bytes(&trim.registry)));
    return own->tail.position;
}

static uint64_t held_from(uint64_t position)
{
    return registry_hold(registry_at(&own->history.registries, position)).position;
}

START_TEST(a_snapshot_frees_the_log_only_once_it_is_committed_and_synced)
{
    struct log_point older = own->tail;
    own->synced = add_registry(older);
    own->commit = own->tail;
    add_entries(own, 0x10, 2);
    struct log_point newer = own->tail;
    add_registry(newer);
    ck_assert_uint_eq(replica_trim_limit(replica, false).position, older.position);
    own->commit = own->tail;
    ck_assert_uint_eq(replica_trim_limit(replica, false).position, older.position);
    own->synced = own->tail.position;
    ck_assert_uint_eq(replica_trim_limit(replica, false).position, newer.position);
    ck_assert_uint_eq(replica_trim_limit(replica, false).index, newer.index);
}
END_TEST

START_TEST(a_full_disk_trims_nothing_before_it_knows_the_registry)
{
    struct log_base base = {CLUSTER_ID, own->tail, own->history.spans[0]};
    log_rebase(own, &base, MACHINES_LEVEL);
    log_disk_advanced(own, own->tail, true);
    add_entries(own, 0x10, 4);
    own->commit = own->tail;
    own->synced = own->tail.position;
    rig->view.beats[1].oldest_index = own->tail.index;
    ck_assert(log_is_partial(own));
    ck_assert_uint_eq(replica_trim_limit(replica, true).position, 0);

    history_note_no_machines(&own->history, own->first);
    ck_assert(!log_is_partial(own));
    ck_assert_uint_eq(replica_trim_limit(replica, true).index, own->tail.index - 1);
}
END_TEST

START_TEST(a_log_that_has_just_been_upgraded_is_whole)
{
    struct log_base base = {CLUSTER_ID, own->tail, own->history.spans[0]};
    own->history.level = own->history.proposed_level = MACHINES_LEVEL - 1;
    log_rebase(own, &base, MACHINES_LEVEL - 1);
    log_disk_advanced(own, own->tail, true);
    uint64_t level = MACHINES_LEVEL;
    struct record record = {.kind = RECORD_LEVEL, .epoch = 0x10};
    log_append(own, &record, slice_of(&level, sizeof level));
    ck_assert_uint_eq(own->history.proposed_level, MACHINES_LEVEL);
    ck_assert(own->first.position > 0 && !log_is_partial(own));

    own->history.level = MACHINES_LEVEL; /* as a checkpoint has it, which the record then misses */
    history_cut(&own->history, own->first.position);
    ck_assert_uint_eq(own->history.proposed_level, MACHINES_LEVEL);
    ck_assert(!log_is_partial(own));
}
END_TEST

START_TEST(a_full_disk_is_freed_once_all_its_holders_are_being_dropped)
{
    struct log_point from = own->tail;
    struct {
        uint64_t oldest_index;
        struct registry registry;
    } trim = {from.index + 1,
              {2,
               2,
               {{.id = 1, .next_index = from.index + 1, .from = from, .number = 1, .name = "a"},
                {.id = 2, .next_index = from.index + 1, .from = from, .number = 2, .name = "b"}}}};
    log_append(own, &(struct record){.kind = RECORD_TRIM, .epoch = 0x10},
               slice_of(&trim, sizeof(uint64_t) + registry_bytes(&trim.registry)));
    own->commit = own->tail;
    own->synced = own->tail.position;
    replica_ask_drop(replica, 1);
    ck_assert_uint_eq(replica_trim_limit(replica, true).position, from.position);
    replica_ask_drop(replica, 2);
    ck_assert_uint_eq(replica_trim_limit(replica, true).position, own->tail.position);
    ck_assert_uint_eq(replica_trim_limit(replica, false).position, from.position);
}
END_TEST

START_TEST(a_cut_of_any_depth_finds_an_earlier_registry)
{
    uint64_t ends[12];
    struct log_point froms[COUNT(ends)];
    for (int i = 0; i < COUNT(ends); i++) {
        froms[i] = own->tail;
        ends[i] = add_registry(froms[i]);
    }
    struct registries *registries = &own->history.registries;
    registries_forget(registries, 0, ends[0]);
    ck_assert_uint_eq(registries->count, COUNT(ends));
    registries_forget(registries, 0, own->tail.position);
    ck_assert_uint_lt(registries->count, COUNT(ends));
    history_cut(&own->history, ends[11] - 1);
    ck_assert_uint_eq(held_from(UINT64_MAX), froms[10].position);
    history_cut(&own->history, ends[2]);
    ck_assert_uint_eq(held_from(UINT64_MAX), froms[0].position);
}
END_TEST

START_TEST(the_checkpoint_has_the_registries_and_else_its_earlier_version)
{
    own->history.membership = (struct membership){0}; /* the rig's has no addresses */
    size_t length = 0;
    uint32_t *bytes = history_encode(&own->history, own->commit, &length);
    ck_assert_uint_eq(bytes[0], 2);
    free(bytes);

    struct log_point older = own->tail;
    uint64_t end = add_registry(older);
    add_registry(own->tail);
    bytes = history_encode(&own->history, own->commit, &length);
    struct log_point commit;
    ck_assert(!history_decode(&own->history, &commit, bytes, length - 8));
    ck_assert(history_decode(&own->history, &commit, bytes, length));
    ck_assert_uint_eq(held_from(end), older.position);
    ck_assert_uint_eq(held_from(UINT64_MAX), end);
    free(bytes);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("registries");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, a_snapshot_frees_the_log_only_once_it_is_committed_and_synced);
    tcase_add_test(cases, a_full_disk_trims_nothing_before_it_knows_the_registry);
    tcase_add_test(cases, a_log_that_has_just_been_upgraded_is_whole);
    tcase_add_test(cases, a_full_disk_is_freed_once_all_its_holders_are_being_dropped);
    tcase_add_test(cases, a_cut_of_any_depth_finds_an_earlier_registry);
    tcase_add_test(cases, the_checkpoint_has_the_registries_and_else_its_earlier_version);
    return run_cases("registries", cases);
}
