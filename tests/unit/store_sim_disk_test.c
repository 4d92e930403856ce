/* The simulated disk must really do the harm it claims, or tests on it would pass for nothing. */
#include "tests/sim/disk.h"
#include "tests/unit/store_support.h"

#define SEEDS 400
#define SECTOR 512

static struct sim_disk *disk;
static struct files *files;

static int write_sectors(int handle, int value)
{
    uint8_t bytes[2 * SECTOR];
    memset(bytes, value, sizeof bytes);
    return files->write(files, handle, 0, slice_of(bytes, sizeof bytes));
}

/* Gives a new disk's file "a", durably two sectors of ones. */
static int start(uint64_t seed)
{
    disk = sim_disk_new(seed);
    files = sim_disk_files(disk);
    int handle = files->create(files, "a");
    EXPECT(write_sectors(handle, 1) == 0 && files->sync(files, handle) == 0);
    EXPECT(files->sync_folder(files) == 0);
    return handle;
}

static void lose_power(void)
{
    sim_disk_lose_power(disk);
    EXPECT(files->open(files, "a") < 0);
    sim_disk_resume(disk);
}

/* 0 if the sector is all ones, 1 if all twos, and 2 if mixed. */
static unsigned fate_of(uint64_t sector)
{
    uint8_t bytes[SECTOR];
    EXPECT(files->read(files, files->open(files, "a"), sector * SECTOR, bytes, SECTOR) == SECTOR);
    return memchr(bytes, 2, SECTOR) == NULL ? 0 : memchr(bytes, 1, SECTOR) == NULL ? 1 : 2;
}

static unsigned fates_after_power_loss(uint64_t seed)
{
    write_sectors(start(seed), 2);
    sim_disk_kill(disk);
    sim_disk_resume(disk);
    EXPECT(fate_of(0) == 1 && fate_of(1) == 1);
    lose_power();
    unsigned fates = 3 * fate_of(0) + fate_of(1);
    sim_disk_free(disk);
    return fates;
}

START_TEST(unsynced_sectors_survive_a_kill_and_meet_every_fate_in_a_power_loss)
{
    unsigned seen = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        unsigned fates = fates_after_power_loss(seed);
        EXPECT(fates == fates_after_power_loss(seed));
        seen |= 1U << fates;
    }
    ck_assert_uint_eq(seen, (1U << 9) - 1);
}
END_TEST

START_TEST(unsynced_names_and_sizes_are_kept_or_not_independently)
{
    unsigned seen = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        int handle = start(seed);
        files->truncate(files, handle, 10);
        files->rename(files, "a", "b");
        files->sync(files, files->create(files, "c"));
        lose_power();
        bool renamed = files->open(files, "b") >= 0;
        EXPECT(renamed == (files->open(files, "a") < 0));
        bool created = files->open(files, "c") >= 0;
        seen |= 1U << (4 * renamed + 2 * created + (sim_disk_used(disk) == 10));
        sim_disk_free(disk);
    }
    ck_assert_uint_eq(seen, 0xff);
}
END_TEST

START_TEST(a_failed_sync_loses_what_the_cache_still_shows)
{
    unsigned seen = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        int handle = start(seed);
        write_sectors(handle, 2);
        sim_disk_fail_next(disk, SIM_DISK_SYNC);
        EXPECT(files->sync(files, handle) < 0);
        EXPECT(files->sync(files, handle) == 0 && fate_of(0) == 1);
        lose_power();
        seen |= 1U << fate_of(0);
        sim_disk_free(disk);
    }
    ck_assert_uint_eq(seen, 3);
}
END_TEST

START_TEST(a_flip_lasts_and_a_wipe_leaves_nothing)
{
    start(1);
    struct sim_disk_bit bit;
    ck_assert(!sim_disk_pick_bit(disk, "b", 0, &bit));
    ck_assert(sim_disk_pick_bit(disk, "a", SECTOR, &bit) && bit.offset >= SECTOR);
    ck_assert(sim_disk_flip(disk, &bit));
    lose_power();
    uint8_t byte = 0;
    files->read(files, files->open(files, bit.name), bit.offset, &byte, 1);
    ck_assert_uint_eq(byte, 1U ^ 1U << bit.bit);

    sim_disk_wipe(disk);
    sim_disk_resume(disk);
    ck_assert_uint_eq(list_names(files, "").count, 0);
    sim_disk_free(disk);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("faults");
    tcase_add_test(cases, unsynced_sectors_survive_a_kill_and_meet_every_fate_in_a_power_loss);
    tcase_add_test(cases, unsynced_names_and_sizes_are_kept_or_not_independently);
    tcase_add_test(cases, a_failed_sync_loses_what_the_cache_still_shows);
    tcase_add_test(cases, a_flip_lasts_and_a_wipe_leaves_nothing);
    return run_cases("store_sim_disk", cases);
}
