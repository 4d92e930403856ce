/* Small syncs put their mark beside the records. It must tell as much as one in the header. */
#include "tests/sim/disk.h"
#include "tests/unit/store_support.h"

#define ENTRY 64
#define RECORD 112
#define SYNCED 60 /* one at a time. The second block has those from 37 on */
#define NEAR_AT (2 * DISK_BLOCK_BYTES - DISK_SECTOR_BYTES)

static struct sim_disk *disk;
static struct files *files;
static struct store *store;
static struct reference model;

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
    store = open_store(files, MIB);
    reference_start(&model, (struct log_point){.chain = 5});
    EXPECT_OK(store_save_state(store, &state));
    EXPECT_OK(store_restart(store, model.points[0], history_version(1, 100)));
    sync_entries(SYNCED);
}

static void tear_down(void)
{
    store_close(store);
    sim_disk_free(disk);
    reference_free(&model);
}

static void expect_after_power_loss(size_t records, unsigned doubts)
{
    sim_disk_lose_power(disk);
    store_close(store);
    sim_disk_resume(disk);
    store = open_store(files, MIB);
    ck_assert_uint_eq(store_tail(store).position, model.points[records].position);
    ck_assert_uint_eq(store_found(store)->state.doubts, doubts);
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

static uint64_t header_checksum(void)
{
    uint8_t header[SEGMENT_HEADER_BYTES];
    int handle = files->open(files, segment_name(1, model.points[0]).text);
    EXPECT(files->read(files, handle, 0, header, sizeof header) == sizeof header);
    files->close(files, handle);
    return checksum_of(header, sizeof header, 0);
}

static void leave_unwritten(uint64_t from, uint64_t to)
{
    for (uint64_t at = from; at < to; at += sizeof at)
        spoil(at, &(uint64_t){filler_at(at)}, sizeof at);
}

static const uint8_t zeros[DISK_BLOCK_BYTES];

START_TEST(most_small_syncs_leave_the_header_alone)
{
    int changes = 0;
    for (int i = 0; i < 400; i++) {
        uint64_t before = header_checksum();
        sync_entries(1);
        changes += header_checksum() != before;
    }
    ck_assert(changes > 0 && changes < 80);
}
END_TEST

/* Through a whole block, so with the mark in either place. */
START_TEST(the_mark_and_its_commit_trail_by_one_sync)
{
    size_t count = SYNCED + (size_t)_i;
    sync_entries((size_t)_i - 1);
    store_note_commit(store, model.points[count - 2]);
    sync_entries(1);
    for (int life = 0; life < 2; life++) {
        expect_after_power_loss(count, 0);
        EXPECT(same_point(store_found(store)->mark, model.points[count - 1]));
        EXPECT(same_point(store_found(store)->commit, model.points[count - 2]));
    }
}
END_TEST

START_TEST(a_cut_takes_the_near_mark_back)
{
    EXPECT_OK(store_cut(store, model.points[50]));
    expect_after_power_loss(50, 0);
    EXPECT(same_point(store_found(store)->mark, model.points[50]));
}
END_TEST

START_TEST(damage_before_the_near_mark_cuts_nothing)
{
    spoil(model.points[45].position, zeros, DISK_SECTOR_BYTES);
    expect_after_power_loss(SYNCED, 0);
    ck_assert_uint_eq(read_back(store, &model, 0), 45);
}
END_TEST

START_TEST(a_bad_half_or_copy_of_the_slot_costs_one_sync_at_most)
{
    size_t half = sizeof(struct near_slot) / 2;
    spoil(NEAR_AT + (uint64_t)_i * half / 2, zeros, _i % 2 == 0 ? half : 1);
    expect_after_power_loss(SYNCED, 0);
    ck_assert_uint_ge(store_found(store)->mark.position, model.points[SYNCED - 2].position);
}
END_TEST

/* The batch has six sectors, of which any one may be as it was. The third is the near slot. */
START_TEST(an_unwritten_sector_is_a_tear)
{
    uint64_t begun = model.points[SYNCED].position;
    uint64_t sector = (begun / DISK_SECTOR_BYTES + (uint64_t)_i) * DISK_SECTOR_BYTES;
    uint64_t first = max_u64(sector, begun);
    uint8_t before[DISK_SECTOR_BYTES];
    int handle = files->open(files, segment_name(1, model.points[0]).text);
    files->read(files, handle, SEGMENT_HEADER_BYTES + sector, before, sizeof before);
    files->close(files, handle);
    store_entries(store, &model, 24, ENTRY);
    EXPECT_OK(store_sync(store));
    spoil(sector, before, sizeof before);
    expect_after_power_loss(first / RECORD, 0);
}
END_TEST

START_TEST(a_sync_whose_mark_alone_was_written_is_a_tear)
{
    leave_unwritten(model.points[SYNCED - 1].position, model.points[SYNCED].position);
    expect_after_power_loss(SYNCED - 1, 0);
}
END_TEST

START_TEST(a_lost_slot_alone_is_no_loss)
{
    spoil(NEAR_AT, zeros, DISK_SECTOR_BYTES);
    expect_after_power_loss(SYNCED, 0);
}
END_TEST

START_TEST(records_that_are_lost_with_their_slot_are_a_known_loss)
{
    if (_i == 0)
        spoil(DISK_BLOCK_BYTES, zeros, DISK_BLOCK_BYTES);
    else
        spoil(model.points[50].position + (uint64_t)(_i - 1) * 56, NULL, 0);
    expect_after_power_loss(_i == 0 ? DISK_BLOCK_BYTES / RECORD : 50, DOUBT_FOUND | DOUBT_LOST);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("mark");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, most_small_syncs_leave_the_header_alone);
    tcase_add_loop_test(cases, the_mark_and_its_commit_trail_by_one_sync, 1, 40);
    tcase_add_test(cases, a_cut_takes_the_near_mark_back);
    tcase_add_test(cases, damage_before_the_near_mark_cuts_nothing);
    tcase_add_loop_test(cases, a_bad_half_or_copy_of_the_slot_costs_one_sync_at_most, 0, 4);
    tcase_add_loop_test(cases, an_unwritten_sector_is_a_tear, 0, 6);
    tcase_add_test(cases, a_sync_whose_mark_alone_was_written_is_a_tear);
    tcase_add_test(cases, a_lost_slot_alone_is_no_loss);
    tcase_add_loop_test(cases, records_that_are_lost_with_their_slot_are_a_known_loss, 0, 3);
    return run_cases("store_mark", cases);
}
