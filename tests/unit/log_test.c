/* One member's log: scanning, cutting, wiping and rebasing, and what each leaves in the keep. */
#include "consensus/outline.h"
#include "tests/unit/core_support.h"

#define EPOCH 0x10

static struct log_memory memory;
static struct log own;

static void setup(void)
{
    setup_log(&own, &memory, RING_BYTES);
    add_epoch(&own, EPOCH, 2);
}

static void flip_byte(uint64_t position)
{
    memory.ring[ring_offset(&own.ring, position)] ^= 0xff;
}

START_TEST(a_scan_stops_at_a_torn_record_until_it_is_whole)
{
    ck_assert(!log_scan(&own));
    struct log_point first = land_entry(&own, own.tail, EPOCH);
    struct log_point second = land_entry(&own, first, EPOCH);
    struct log_point third = land_entry(&own, second, EPOCH);
    flip_byte(second.position - 1);
    ck_assert(log_scan(&own));
    assert_same(own.tail, first);
    flip_byte(second.position - 1);
    ck_assert(log_scan(&own));
    assert_same(own.tail, third);
}
END_TEST

START_TEST(a_scan_learns_of_epochs_and_trims)
{
    struct log_point at = own.tail;
    struct record start = {.kind = RECORD_EPOCH_START, .epoch = 0x21};
    record_write(&own.ring, at, &start, slice_of(NULL, 0));
    uint64_t oldest = 2;
    struct record trim = {.kind = RECORD_TRIM, .epoch = 0x21};
    record_write(&own.ring, point_after(at, &start), &trim, slice_of(&oldest, sizeof oldest));
    ck_assert(log_scan(&own));
    ck_assert_uint_eq(log_last_epoch(&own), 0x21);
    assert_same(own.history.spans[1].start, at);
    ck_assert_uint_eq(log_oldest_index(&own), 1);
    own.commit = own.tail;
    ck_assert_uint_eq(log_oldest_index(&own), 2);
}
END_TEST

START_TEST(a_scan_goes_no_further_than_one_ring_beyond_the_disk)
{
    struct log_point early = own.tail;
    add_entries(&own, EPOCH, (int)((RING_BYTES - own.tail.position) / ENTRY_BYTES));
    struct log_point across = land_entry(&own, own.tail, EPOCH);
    ck_assert(!log_scan(&own));
    log_disk_advanced(&own, early, false);
    ck_assert(log_scan(&own));
    assert_same(own.tail, across);
}
END_TEST

START_TEST(scans_follow_a_writer_through_many_laps)
{
    setup_log(&own, &memory, _i == 0 ? RING_BYTES : 1000);
    while (own.tail.position < 5 * own.ring.size) {
        struct log_point end = land_entry(&own, land_entry(&own, own.tail, EPOCH), EPOCH);
        log_scan(&own);
        assert_same(own.tail, end);
        log_disk_advanced(&own, end, false);
    }
}
END_TEST

START_TEST(a_walk_ends_on_the_last_boundary_within_the_limit)
{
    for (uint64_t limit = 0; limit < 300; limit++) {
        uint64_t expected = limit < 48 ? 0 : limit < 112 ? 48 : limit < 176 ? 112 : 176;
        ck_assert_uint_eq(log_walk(&own, own.first, limit).position, expected);
    }
}
END_TEST

START_TEST(only_a_sync_moves_synced)
{
    log_disk_advanced(&own, own.tail, false);
    struct keep keep = saved_keep(&own);
    assert_same(keep.stored, own.tail);
    ck_assert_uint_eq(own.synced, 0);
    log_disk_advanced(&own, own.tail, true);
    ck_assert_uint_eq(own.synced, own.tail.position);
}
END_TEST

START_TEST(a_cut_lowers_all_that_the_disk_had_reached)
{
    struct log_point to = own.tail;
    add_epoch(&own, 0x21, 3);
    log_disk_advanced(&own, own.tail, true);
    own.sync_wanted = own.tail.position;
    uint64_t cuts = own.cuts;
    log_cut(&own, to);

    struct keep keep = saved_keep(&own);
    assert_same(own.tail, to);
    assert_same(keep.stored, to);
    ck_assert_uint_eq(own.synced, to.position);
    ck_assert_uint_eq(own.sync_wanted, to.position);
    ck_assert_uint_eq(log_last_epoch(&own), EPOCH);
    ck_assert_uint_gt(own.cuts, cuts);
}
END_TEST

START_TEST(a_cut_at_the_tail_voids_no_disk_work)
{
    uint64_t cuts = own.cuts;
    log_cut(&own, own.tail);
    ck_assert_uint_eq(own.cuts, cuts);
}
END_TEST

/* The second round shows that the danger is real: without the wipe, the leftover passes. */
START_TEST(a_wipe_keeps_a_mended_record_from_reviving_the_next)
{
    bool wipes = _i == 0;
    struct log_point torn = land_entry(&own, own.tail, EPOCH);
    struct log_point leftover = land_entry(&own, torn, EPOCH);
    flip_byte(torn.position - 1);
    if (wipes)
        log_wipe_beyond_tail(&own, UINT64_MAX);
    land_entry(&own, own.tail, EPOCH);
    log_scan(&own);
    ck_assert_uint_eq(own.tail.position, wipes ? torn.position : leftover.position);
}
END_TEST

START_TEST(a_wipe_covers_what_was_cut_and_a_write_span_more)
{
    struct log_point to = own.tail;
    add_entries(&own, EPOCH, 20);
    uint64_t end = own.tail.position + WRITE_SPAN;
    memset(memory.ring + own.tail.position, 0xee, WRITE_SPAN + 1);
    log_cut(&own, to);
    ck_assert_uint_ge(saved_keep(&own).wipe_to, end); /* so that a kill here loses no debt */

    log_wipe_beyond_tail(&own, UINT64_MAX);
    ck_assert(is_zero(&own.ring, to.position, end));
    ck_assert_uint_eq(memory.ring[end], 0xee);
    ck_assert_uint_eq(saved_keep(&own).wipe_to, 0);
}
END_TEST

START_TEST(a_wipe_ends_at_the_leaders_tail_and_leaves_the_rest_owed)
{
    struct log_point to = own.tail;
    add_entries(&own, EPOCH, 20);
    uint64_t end = own.tail.position + WRITE_SPAN;
    memset(memory.ring + to.position, 0xee, end - to.position);
    log_cut(&own, to);

    log_wipe_beyond_tail(&own, to.position + 48);
    ck_assert(is_zero(&own.ring, to.position, to.position + 48));
    ck_assert_uint_eq(memory.ring[to.position + 48], 0xee);
    log_wipe_beyond_tail(&own, UINT64_MAX);
    ck_assert(is_zero(&own.ring, to.position, end));
}
END_TEST

START_TEST(a_wipe_spares_what_the_disk_still_lacks)
{
    add_entries(&own, EPOCH, (int)((RING_BYTES - own.tail.position) / ENTRY_BYTES));
    struct log_point end = own.tail;
    own.keep.wipe_to = _i == 0 ? 0 : UINT64_MAX;
    log_wipe_beyond_tail(&own, UINT64_MAX);
    own.tail = log_stored(&own);
    history_cut(&own.history, 0);
    log_scan(&own);
    assert_same(own.tail, end);
}
END_TEST

START_TEST(a_rebase_starts_an_empty_log_that_the_disk_is_owed)
{
    struct log_base base = {CLUSTER_ID, {100000, 70, 0xabc}, {0x32, {90000, 60, 0xdef}}};
    log_disk_advanced(&own, own.tail, true);
    uint64_t cuts = own.cuts;
    log_rebase(&own, &base, FIRST_LEVEL);

    struct keep keep = saved_keep(&own);
    struct log_base shown = log_base(&own);
    assert_same(shown, base);
    assert_same(keep.base, base);
    assert_same(keep.stored, base.first);
    assert_same(own.tail, base.first);
    assert_same(own.commit, base.first);
    ck_assert(keep.base_owed && own.synced == 0 && own.cuts > cuts);
    ck_assert_uint_eq(log_last_epoch(&own), 0x32);

    log_wipe_beyond_tail(&own, UINT64_MAX);
    ck_assert(is_zero(&own.ring, 0, RING_BYTES));
    log_disk_advanced(&own, own.tail, true);
    ck_assert(!saved_keep(&own).base_owed);
}
END_TEST

START_TEST(a_retraction_takes_committed_records_and_owes_the_disk_a_copy)
{
    add_entries(&own, EPOCH, 5);
    struct log_point kept = own.tail;
    add_entries(&own, EPOCH, 5);
    own.commit = own.tail;
    log_disk_advanced(&own, own.tail, true);
    log_set_aside(&own, kept.position, 33);
    log_retract(&own, kept);
    assert_same(own.commit, kept);
    struct keep keep = saved_keep(&own);
    assert_same(keep.commit, kept);
    ck_assert(keep.aside.label == 33 && keep.aside.position == kept.position);
    log_disk_set_aside(&own);
    ck_assert_uint_eq(saved_keep(&own).aside.label, 0);
}
END_TEST

/* Our later epoch began before their last entries, and died. A power loss kept it from being cut.
 */
START_TEST(in_a_recovery_a_known_commit_outweighs_a_dead_epoch)
{
    static struct log_memory their_memory;
    static struct log theirs;
    setup_log(&theirs, &their_memory, RING_BYTES);
    add_epoch(&theirs, EPOCH, 4);
    add_epoch(&own, 0x21, 1);
    struct outline outline;
    outline_make(&outline, &theirs, 0);
    ck_assert(outline_is_outranked(&outline, log_rank(&theirs), &own));
    theirs.commit = theirs.tail;
    outline_make(&outline, &theirs, 0);
    ck_assert(!outline_is_outranked(&outline, log_rank(&theirs), &own));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("log");
    tcase_add_checked_fixture(cases, setup, NULL);
    tcase_add_test(cases, a_scan_stops_at_a_torn_record_until_it_is_whole);
    tcase_add_test(cases, a_scan_learns_of_epochs_and_trims);
    tcase_add_test(cases, a_scan_goes_no_further_than_one_ring_beyond_the_disk);
    tcase_add_loop_test(cases, scans_follow_a_writer_through_many_laps, 0, 2);
    tcase_add_test(cases, a_walk_ends_on_the_last_boundary_within_the_limit);
    tcase_add_test(cases, only_a_sync_moves_synced);
    tcase_add_test(cases, a_cut_lowers_all_that_the_disk_had_reached);
    tcase_add_test(cases, a_cut_at_the_tail_voids_no_disk_work);
    tcase_add_loop_test(cases, a_wipe_keeps_a_mended_record_from_reviving_the_next, 0, 2);
    tcase_add_test(cases, a_wipe_covers_what_was_cut_and_a_write_span_more);
    tcase_add_test(cases, a_wipe_ends_at_the_leaders_tail_and_leaves_the_rest_owed);
    tcase_add_loop_test(cases, a_wipe_spares_what_the_disk_still_lacks, 0, 2);
    tcase_add_test(cases, a_rebase_starts_an_empty_log_that_the_disk_is_owed);
    tcase_add_test(cases, a_retraction_takes_committed_records_and_owes_the_disk_a_copy);
    tcase_add_test(cases, in_a_recovery_a_known_commit_outweighs_a_dead_epoch);
    return run_cases("log", cases);
}
