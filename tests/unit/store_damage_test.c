/* Damaged, missing and newer files, full disks and failed calls, on the simulated disk. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/sim/disk.h"
#include "tests/unit/store_support.h"

/* Records of 64 bytes, four in a segment. The log has four segments, and its mark in the last. */
#define ENTRY 13
#define SEGMENT 256
#define MARK 14
#define TAIL 16
#define HISTORY 100

static uint64_t seed;
static struct sim_disk *disk;
static struct files *files;
static struct store *store;
static struct reference model;

static enum store_result save_state(uint64_t version)
{
    struct store_state state = state_version(version);
    return store_save_state(store, &state);
}

/* Each value is saved twice, so that there is an older one to fall back to by mistake. */
static void set_up(void)
{
    disk = sim_disk_new(seed);
    files = sim_disk_files(disk);
    store = open_store(files, SEGMENT);
    reference_start(&model, (struct log_point){.chain = 5});
    EXPECT_OK(save_state(1));
    EXPECT_OK(save_state(2));
    EXPECT_OK(store_restart(store, model.points[0], history_version(1, HISTORY)));
    EXPECT_OK(store_save_history(store, history_version(2, HISTORY)));
    store_entries(store, &model, MARK, ENTRY);
    EXPECT_OK(store_sync(store));
    store_entries(store, &model, TAIL - MARK, ENTRY);
    EXPECT_OK(store_sync(store));
}

static void tear_down(void)
{
    store_close(store);
    sim_disk_free(disk);
    reference_free(&model);
}

static const struct store_found *reopen(void)
{
    sim_disk_lose_power(disk);
    store_close(store);
    sim_disk_resume(disk);
    store = open_store(files, SEGMENT);
    return store_found(store);
}

static struct file_name segment_at(size_t record)
{
    return segment_name(1, model.points[record]);
}

static bool flip(const char *name, uint64_t offset)
{
    struct sim_disk_bit bit = {.offset = offset, .bit = (unsigned)(offset / 8 + offset) % 8};
    snprintf(bit.name, sizeof bit.name, "%s", name);
    return sim_disk_flip(disk, &bit);
}

static void shorten(const char *name, uint64_t size)
{
    int handle = files->open(files, name);
    EXPECT(files->truncate(files, handle, size) == 0 && files->sync(files, handle) == 0);
    files->close(files, handle);
}

static void delete_file(const char *name)
{
    EXPECT(files->remove(files, name) == 0 && files->sync_folder(files) == 0);
}

static enum store_result patch(size_t from, size_t to)
{
    struct slice good = reference_slice(&model, from, to);
    return store_patch(store, model.points[from], good.part[0], good.length[0]);
}

static void expect_nothing_older(void)
{
    EXPECT(found_state(store, 2) && found_history(store, 2, HISTORY));
    EXPECT(same_point(store_found(store)->first, model.points[0]));
    EXPECT(same_point(store_found(store)->mark, model.points[MARK]));
}

/* The record that holds a file's byte, or TAIL if it is no record's. */
static size_t record_at(const char *name, uint64_t offset)
{
    uint64_t lineage;
    struct log_point start;
    if (!parse_segment_name(name, &lineage, &start) || offset < SEGMENT_HEADER_BYTES)
        return TAIL;
    return (start.position + offset - SEGMENT_HEADER_BYTES) / record_size(ENTRY);
}

static void expect_flip_handled(size_t bad)
{
    EXPECT(read_back(store, &model, 0) == bad);
    reopen();
    expect_nothing_older();
    if (bad >= MARK) {
        model.count = bad; /* in the last batch, damage is cut off like a tear, but noted */
        EXPECT(store_found(store)->state.doubts == (bad < TAIL ? DOUBT_FOUND : 0));
    } else {
        EXPECT(read_back(store, &model, 0) == bad && read_back(store, &model, bad + 1) == TAIL);
        EXPECT_OK(patch(bad, bad + 1));
        reopen();
    }
    expect_whole(store, &model);
}

/* Every byte that can hold anything, and a sample of the unused rest. */
static uint64_t next_offset(uint64_t offset)
{
    return offset % DISK_BLOCK_BYTES < 2 * DISK_SECTOR_BYTES ? offset + 1 : (offset | 511) + 1;
}

START_TEST(a_flipped_bit_gives_no_wrong_record_and_nothing_older)
{
    struct listing listing = list_names(files, "");
    ck_assert_uint_eq(listing.count, 7);
    const char *name = listing.names[_i].text;
    uint64_t offset = 0;
    for (; flip(name, offset); offset = next_offset(offset)) {
        snprintf(expect_note, sizeof expect_note, "(%s at %" PRIu64 ")", name, offset);
        expect_flip_handled(record_at(name, offset));
        tear_down();
        set_up();
    }
    ck_assert_uint_gt(offset, DISK_BLOCK_BYTES);
}
END_TEST

static uint64_t second_half(const char *name)
{
    int handle = files->open(files, name);
    int64_t size = files->size(files, handle);
    files->close(files, handle);
    return (uint64_t)size / 2;
}

START_TEST(opening_mends_a_bad_copy)
{
    struct file_name names[] = {{STATE_NAME}, {MANIFEST_NAME}, history_name(1)};
    const char *name = names[_i].text;
    ck_assert(flip(name, 40));
    reopen();
    ck_assert(flip(name, second_half(name) + 40));
    reopen();
    shorten(name, 1000);
    reopen();
    ck_assert(flip(name, 40));
    reopen();
    expect_nothing_older();
}
END_TEST

START_TEST(a_state_with_no_good_copy_is_absent)
{
    ck_assert(flip(STATE_NAME, 40) && flip(STATE_NAME, second_half(STATE_NAME) + 40));
    ck_assert(!reopen()->has_state);
    expect_whole(store, &model);
    EXPECT_OK(save_state(3));
    reopen();
    ck_assert(found_state(store, 3));
}
END_TEST

START_TEST(a_missing_or_short_segment_is_damage_that_a_patch_mends)
{
    size_t start = 4 * (size_t)(_i % 3);
    size_t bad = _i / 3 == 2 ? start + 1 : start;
    if (_i / 3 == 0)
        delete_file(segment_at(start).text);
    else
        shorten(segment_at(start).text, _i / 3 == 1 ? 0 : SEGMENT_HEADER_BYTES + 100);
    reopen();
    expect_nothing_older();
    ck_assert_uint_eq(read_back(store, &model, 0), bad);
    ck_assert_ptr_nonnull(strstr(store_error(store), "segment-"));
    struct log_point point;
    ck_assert_int_eq(store_seek(store, start + 4, &point), STORE_DAMAGED);
    ck_assert(same_point(point, model.points[bad]));

    EXPECT_OK(patch(bad, TAIL));
    reopen();
    expect_whole(store, &model);
}
END_TEST

START_TEST(a_missing_segment_can_be_cut_away)
{
    size_t start = 4 * (size_t)_i;
    delete_file(segment_at(start).text);
    reopen();
    EXPECT_OK(store_cut(store, model.points[start]));
    model.count = start;
    store_entries(store, &model, 2, ENTRY + 1);
    EXPECT_OK(store_sync(store));
    reopen();
    expect_whole(store, &model);
}
END_TEST

START_TEST(a_newest_segment_that_ends_before_its_mark_is_damaged_not_torn)
{
    shorten(segment_at(12).text, SEGMENT_HEADER_BYTES + 70);
    ck_assert(same_point(reopen()->tail, model.points[MARK]));
    ck_assert_uint_eq(read_back(store, &model, 0), 13);
}
END_TEST

START_TEST(a_cut_lowers_the_mark_in_both_slots)
{
    EXPECT_OK(store_sync(store));
    EXPECT_OK(store_cut(store, model.points[13]));
    uint64_t slot = (uint64_t)_i * sizeof(struct mark_slot);
    ck_assert(flip(segment_at(12).text, slot));
    ck_assert(flip(segment_at(12).text, slot + sizeof(struct stored_mark)));
    ck_assert(same_point(reopen()->mark, model.points[13]));
}
END_TEST

START_TEST(a_patch_must_fit)
{
    struct slice wrong = reference_slice(&model, 2, 3);
    ck_assert_int_eq(store_patch(store, model.points[1], wrong.part[0], wrong.length[0]),
                     STORE_DAMAGED);
    expect_whole(store, &model);
    EXPECT_OK(store_trim(store, from_entry(5)));
    ck_assert_int_eq(patch(2, 3), STORE_TRIMMED);
}
END_TEST

START_TEST(a_log_whose_end_is_unknown_is_lost_until_a_restart)
{
    struct file_name names[] = {{MANIFEST_NAME}, history_name(1), segment_at(12)};
    if (_i < 3)
        delete_file(names[_i].text);
    else
        shorten(names[_i - 3].text, 20);
    size_t count = list_names(files, "").count;
    reopen();
    const struct store_found *found = reopen();
    ck_assert(found->lost && !found->has_log && found_state(store, 2));
    ck_assert(found->tail.position == 0 && found->history.length == 0);

    sim_disk_set_limit(disk, sim_disk_used(disk) + 17 * KIB);
    ck_assert_int_eq(store_restart(store, model.points[0], history_version(3, 8)), STORE_FULL);
    ck_assert_uint_eq(list_names(files, "").count, count);
    ck_assert(reopen()->lost);

    sim_disk_set_limit(disk, SIM_DISK_UNLIMITED);
    EXPECT_OK(store_restart(store, model.points[0], history_version(3, 8)));
    ck_assert(!reopen()->lost && found_history(store, 3, 8));
    ck_assert_uint_eq(store_tail(store).position, 0);
    ck_assert_uint_eq(list_names(files, "").count, 4);
}
END_TEST

static void count_operations(void *context, enum sim_disk_operation operation)
{
    ((unsigned *)context)[operation]++;
}

static void raise_version(const char *name)
{
    uint64_t words[128];
    struct envelope envelope;
    int handle = files->open(files, name);
    EXPECT(files->read(files, handle, 0, words, sizeof words) == sizeof words);
    memcpy(&envelope, words, sizeof envelope);
    envelope.version++;
    memcpy(words, &envelope, sizeof envelope);
    words[0] = checksum_of(words + 1, sizeof envelope - sizeof words[0] + envelope.length, 0);
    EXPECT(files->write(files, handle, 0, slice_of(words, sizeof words)) == 0);
    files->close(files, handle);
}

START_TEST(a_newer_format_is_refused_untouched)
{
    struct file_name names[] = {{STATE_NAME}, {MANIFEST_NAME}, history_name(1), segment_at(12)};
    store_close(store);
    raise_version(names[_i].text);
    unsigned counts[SIM_DISK_OPERATIONS] = {0};
    sim_disk_set_hook(disk, count_operations, counts);
    struct error error;
    store = store_open(files, SEGMENT, &error);
    ck_assert_ptr_null(store);
    ck_assert(strstr(error.text, names[_i].text) && strstr(error.text, "format 3"));
    counts[SIM_DISK_OPEN] = counts[SIM_DISK_SIZE] = 0;
    counts[SIM_DISK_READ] = counts[SIM_DISK_LIST] = 0;
    for (int operation = 0; operation < SIM_DISK_OPERATIONS; operation++)
        ck_assert_uint_eq(counts[operation], 0);
}
END_TEST

START_TEST(a_full_disk_stops_only_growth)
{
    sim_disk_set_limit(disk, 0);
    reference_add(&model, RECORD_ENTRY, ENTRY);
    ck_assert_int_eq(append_records(store, &model, TAIL, TAIL + 1), STORE_FULL);
    ck_assert_ptr_nonnull(strstr(store_error(store), "No space"));
    ck_assert_int_eq(store_save_history(store, history_version(3, 20000)), STORE_FULL);
    ck_assert_int_eq(store_restart(store, model.points[3], history_version(3, 8)), STORE_FULL);
    model.count = TAIL;
    reopen();
    expect_nothing_older();
    expect_whole(store, &model);

    EXPECT_OK(save_state(4));
    EXPECT_OK(store_save_history(store, history_version(4, 8000)));
    EXPECT_OK(store_sync(store));
    EXPECT_OK(store_cut(store, model.points[9]));
    EXPECT_OK(store_trim(store, from_entry(5)));
    model.count = 9;
    reopen();
    ck_assert(found_state(store, 4) && found_history(store, 4, 8000));
    expect_whole(store, &model);
}
END_TEST

START_TEST(no_part_of_a_refused_append_stays_and_a_trim_makes_room)
{
    store_entries(store, &model, 1, ENTRY);
    EXPECT_OK(store_sync(store));
    sim_disk_set_limit(disk, sim_disk_used(disk) + 200);
    for (int i = 0; i < 10; i++)
        reference_add(&model, RECORD_ENTRY, ENTRY);
    ck_assert_int_eq(append_records(store, &model, TAIL + 1, model.count), STORE_FULL);
    store_close(store);
    store = open_store(files, SEGMENT);
    ck_assert(same_point(store_tail(store), model.points[TAIL + 1]));

    EXPECT_OK(store_trim(store, from_entry(5)));
    EXPECT_OK(append_records(store, &model, TAIL + 1, model.count));
    expect_whole(store, &model);
}
END_TEST

START_TEST(a_failed_sync_is_never_believed)
{
    store_entries(store, &model, 2, ENTRY);
    sim_disk_fail_next(disk, SIM_DISK_SYNC);
    ck_assert_int_eq(store_sync(store), STORE_FAILED);
    ck_assert_int_eq(store_sync(store), STORE_FAILED);
    ck_assert_int_eq(save_state(3), STORE_FAILED);
    ck_assert_int_eq(store_cut(store, model.points[1]), STORE_FAILED);
    ck_assert_int_eq(store_trim(store, from_entry(9)), STORE_FAILED);
    ck_assert_int_eq(patch(1, 2), STORE_FAILED);
    ck_assert_ptr_nonnull(strstr(store_error(store), "cannot sync"));

    store_close(store);
    store = open_store(files, SEGMENT);
    expect_whole(store, &model);
    reopen();
    expect_whole(store, &model);
}
END_TEST

static void kill_before_sync(void *context, enum sim_disk_operation operation)
{
    if (operation == SIM_DISK_SYNC)
        sim_disk_kill(context);
}

static void lose_power_before_nth_sync(void *context, enum sim_disk_operation operation)
{
    unsigned *countdown = context;
    if (operation == SIM_DISK_SYNC && (*countdown)-- == 0)
        sim_disk_lose_power(disk);
}

/* Gives false once start-up has fewer syncs than that. */
static bool interrupt_sync_then_start_up(bool kill, unsigned syncs)
{
    if (kill)
        sim_disk_set_hook(disk, kill_before_sync, disk);
    else
        sim_disk_fail_next(disk, SIM_DISK_SYNC);
    EXPECT(store_sync(store) == STORE_FAILED);
    store_close(store);
    sim_disk_resume(disk);

    sim_disk_set_hook(disk, lose_power_before_nth_sync, &syncs);
    struct error error;
    store = store_open(files, SEGMENT, &error);
    sim_disk_set_hook(disk, NULL, NULL);
    return store == NULL;
}

/* Needs two faults and the right tears together, which random workloads seldom give. */
START_TEST(start_up_never_risks_the_only_durable_mark)
{
    for (seed = 0; seed < 200; seed++) {
        bool interrupted = true;
        for (unsigned syncs = 0; interrupted; syncs++) {
            interrupted = interrupt_sync_then_start_up(_i == 0, syncs);
            EXPECT(reopen()->mark.position >= model.points[MARK].position);
            tear_down();
            set_up();
        }
    }
}
END_TEST

START_TEST(start_up_and_reads_cost_the_same_in_a_long_log)
{
    unsigned counts[2][SIM_DISK_OPERATIONS] = {0};
    for (int round = 0; round < 2; round++) {
        store_entries(store, &model, round == 0 ? 8 : 800, ENTRY);
        EXPECT_OK(store_sync(store));
        EXPECT_OK(store_sync(store));
        sim_disk_set_hook(disk, count_operations, counts[round]);
        reopen();
        struct log_point point;
        EXPECT_OK(store_seek(store, model.count - 9, &point));
        sim_disk_set_hook(disk, NULL, NULL);
    }
    ck_assert_mem_eq(counts[0], counts[1], sizeof counts[0]);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("damage");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_loop_test(cases, a_flipped_bit_gives_no_wrong_record_and_nothing_older, 0, 7);
    tcase_add_loop_test(cases, opening_mends_a_bad_copy, 0, 3);
    tcase_add_test(cases, a_state_with_no_good_copy_is_absent);
    tcase_add_loop_test(cases, a_missing_or_short_segment_is_damage_that_a_patch_mends, 0, 9);
    tcase_add_loop_test(cases, a_missing_segment_can_be_cut_away, 0, 3);
    tcase_add_test(cases, a_newest_segment_that_ends_before_its_mark_is_damaged_not_torn);
    tcase_add_loop_test(cases, a_cut_lowers_the_mark_in_both_slots, 0, 2);
    tcase_add_test(cases, a_patch_must_fit);
    tcase_add_loop_test(cases, a_log_whose_end_is_unknown_is_lost_until_a_restart, 0, 6);
    tcase_add_loop_test(cases, a_newer_format_is_refused_untouched, 0, 4);
    tcase_add_test(cases, a_full_disk_stops_only_growth);
    tcase_add_test(cases, no_part_of_a_refused_append_stays_and_a_trim_makes_room);
    tcase_add_test(cases, a_failed_sync_is_never_believed);
    tcase_add_loop_test(cases, start_up_never_risks_the_only_durable_mark, 0, 2);
    tcase_add_test(cases, start_up_and_reads_cost_the_same_in_a_long_log);
    return run_cases("store_damage", cases);
}
