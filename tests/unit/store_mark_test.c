/* Small syncs leave the mark behind. What lies after it must still be told from a tear. */
#include "tests/sim/disk.h"
#include "tests/unit/store_support.h"

#define ENTRY 64
#define RECORD 112
#define SYNCED 60 /* one at a time, which is well within the gap */

static struct sim_disk *disk;
static struct files *files;
static struct store *store;
static struct reference model;
static unsigned writes;

static void count_writes(void *context, enum sim_disk_operation operation)
{
    (void)context;
    writes += operation == SIM_DISK_WRITE;
}

static void sync_entries(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        store_entries(store, &model, 1, ENTRY);
        EXPECT_OK(store_sync(store));
    }
}

static void set_up(void)
{
    struct store_state state = state_version(1);
    state.doubts = 0;
    disk = sim_disk_new(1);
    files = sim_disk_files(disk);
    sim_disk_set_hook(disk, count_writes, NULL);
    store = open_store(files, MIB);
    reference_start(&model, (struct log_point){.chain = 5});
    EXPECT_OK(store_save_state(store, &state));
    EXPECT_OK(store_restart(store, model.points[0], history_version(1, 100)));
    sync_entries(SYNCED);
    EXPECT(store_mark(store).position < model.points[5].position);
}

static void tear_down(void)
{
    store_close(store);
    sim_disk_free(disk);
    reference_free(&model);
}

static void expect_after_power_loss(size_t records, bool in_doubt)
{
    sim_disk_lose_power(disk);
    store_close(store);
    sim_disk_resume(disk);
    store = open_store(files, MIB);
    ck_assert_uint_eq(store_tail(store).position, model.points[records].position);
    ck_assert_int_eq(store_found(store)->state.doubts != 0, in_doubt);
}

/* Without bytes, it ends the file there. */
static void spoil(uint64_t position, const void *bytes, size_t length)
{
    int handle = files->open(files, segment_name(1, model.points[0]).text);
    uint64_t offset = SEGMENT_HEADER_BYTES + position;
    EXPECT((bytes != NULL ? files->write(files, handle, offset, slice_of(bytes, length))
                          : files->truncate(files, handle, offset)) == 0);
    EXPECT(files->sync(files, handle) == 0);
    files->close(files, handle);
}

START_TEST(a_small_sync_is_one_write_until_the_gap_is_full)
{
    writes = 0;
    sync_entries(40);
    ck_assert_uint_eq(writes, 40);
    sync_entries(100);
    ck_assert_uint_eq(writes, 141);
    ck_assert_uint_gt(store_mark(store).position, 16 * KIB - RECORD);
    EXPECT_OK(store_sync(store));
    EXPECT(same_point(store_mark(store), store_tail(store)));
}
END_TEST

START_TEST(a_whole_log_raises_no_doubt_however_often_it_is_opened)
{
    expect_after_power_loss(SYNCED, false);
    expect_after_power_loss(SYNCED, false);
    sync_entries(10);
    expect_after_power_loss(SYNCED + 10, false);
}
END_TEST

START_TEST(a_cut_raises_no_doubt_and_brings_the_mark_up)
{
    EXPECT_OK(store_cut(store, model.points[40]));
    expect_after_power_loss(40, false);
    EXPECT(same_point(store_found(store)->mark, model.points[40]));
}
END_TEST

/* The batch has six sectors, of which any one may still hold its filler. */
START_TEST(an_unwritten_sector_is_a_tear)
{
    store_entries(store, &model, 24, ENTRY);
    EXPECT_OK(store_sync(store));
    uint64_t begun = model.points[SYNCED].position;
    uint64_t sector = (begun / DISK_SECTOR_BYTES + (uint64_t)_i) * DISK_SECTOR_BYTES;
    uint64_t first = max_u64(sector, begun);
    for (uint64_t at = first; at < sector + DISK_SECTOR_BYTES; at += sizeof at)
        spoil(at, &(uint64_t){filler_at(at)}, sizeof at);
    expect_after_power_loss(first / RECORD, false);
}
END_TEST

/* Each sector in turn, the last one too; and then the last block. */
START_TEST(zeros_are_damage)
{
    static const uint8_t zeros[DISK_BLOCK_BYTES];
    uint64_t position = _i < 14 ? (uint64_t)_i * DISK_SECTOR_BYTES : DISK_BLOCK_BYTES;
    spoil(position, zeros, _i < 14 ? DISK_SECTOR_BYTES : DISK_BLOCK_BYTES);
    expect_after_power_loss(position / RECORD, true);
}
END_TEST

START_TEST(a_short_file_is_damage)
{
    spoil(model.points[30].position + (uint64_t)_i * 56, NULL, 0);
    expect_after_power_loss(30, true);
}
END_TEST

/* Such a record seems to reach into the filler, or beyond the file. */
START_TEST(a_wrong_length_is_damage)
{
    static const uint32_t lengths[] = {3003, 30003, 900003, UINT32_MAX};
    spoil(model.points[50].position + offsetof(struct record, length), &lengths[_i], 4);
    expect_after_power_loss(50, true);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("mark");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_small_sync_is_one_write_until_the_gap_is_full);
    tcase_add_test(cases, a_whole_log_raises_no_doubt_however_often_it_is_opened);
    tcase_add_test(cases, a_cut_raises_no_doubt_and_brings_the_mark_up);
    tcase_add_loop_test(cases, an_unwritten_sector_is_a_tear, 0, 6);
    tcase_add_loop_test(cases, zeros_are_damage, 1, 15);
    tcase_add_loop_test(cases, a_short_file_is_damage, 0, 2);
    tcase_add_loop_test(cases, a_wrong_length_is_damage, 0, 4);
    return run_cases("store_mark", cases);
}
