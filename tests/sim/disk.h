/*
 * A folder in memory that fails the way disks do. The same seed and calls give the same results.
 *
 * Each file has a cached image, which reads see, and a durable one. The fault model:
 *
 * - Kill: handles close. Nothing else changes, and what was unsynced stays unsynced.
 * - Power loss: each unsynced 512-byte sector, independently, keeps its old bytes, takes its
 *   latest ones, or tears into a mix of the two. A file's unsynced truncation and growth happen or
 *   not, and growth may stop short or show zeros. Each unsynced create, rename and remove happens
 *   or not, independently; syncing a file does not make its name durable.
 * - Failed sync: any of the file's unsynced sectors are lost. The cache still shows them and
 *   counts them clean, so later syncs succeed without writing them.
 * - Full disk: file sizes count against a limit. A write that crosses it is done in part.
 *   Overwriting needs no space.
 * - Any other operation can fail with EIO, having done nothing.
 * - Flipped bits, in both images; and a wipe.
 *
 * Not modelled: a tear that harms bytes which the write did not change, a write that lands in the
 * wrong place, and a sync that lies.
 */
#ifndef BATON_TESTS_SIM_DISK_H
#define BATON_TESTS_SIM_DISK_H

#include "storage/files.h"

#define SIM_DISK_UNLIMITED UINT64_MAX
#define SIM_DISK_NAME_BYTES 96

struct sim_disk;

enum sim_disk_operation {
    SIM_DISK_OPEN,
    SIM_DISK_CREATE,
    SIM_DISK_SIZE,
    SIM_DISK_READ,
    SIM_DISK_WRITE,
    SIM_DISK_TRUNCATE,
    SIM_DISK_ALLOCATE,
    SIM_DISK_SYNC,
    SIM_DISK_RENAME,
    SIM_DISK_REMOVE,
    SIM_DISK_LIST,
    SIM_DISK_SYNC_FOLDER,
    SIM_DISK_OPERATIONS
};

/* Aborts if memory runs out, as do all that follow. */
struct sim_disk *sim_disk_new(uint64_t seed);
void sim_disk_free(struct sim_disk *disk);
/* Gives `to` the files that `from` shows, all durable. `to` must have none open. */
void sim_disk_copy(struct sim_disk *to, const struct sim_disk *from);
struct files *sim_disk_files(struct sim_disk *disk);

/*
 * Runs before every operation but close, and may inject any fault below. To crash there, kill or
 * cut the power and return: the store's call then fails and unwinds, and store_close() frees all.
 */
typedef void sim_disk_hook(void *context, enum sim_disk_operation operation);
void sim_disk_set_hook(struct sim_disk *disk, sim_disk_hook *hook, void *context);

/*
 * After any of these three the disk is down: every operation fails with EIO, does nothing and
 * skips the hook. Close the store, then call sim_disk_resume().
 */
void sim_disk_kill(struct sim_disk *disk);
void sim_disk_lose_power(struct sim_disk *disk);
void sim_disk_wipe(struct sim_disk *disk);
bool sim_disk_is_down(const struct sim_disk *disk);
void sim_disk_resume(struct sim_disk *disk);

/* Makes the next operation of that kind fail with EIO. Going down cancels it. */
void sim_disk_fail_next(struct sim_disk *disk, enum sim_disk_operation operation);

/* The limit may be below what is used. */
void sim_disk_set_limit(struct sim_disk *disk, uint64_t bytes);
uint64_t sim_disk_used(const struct sim_disk *disk);
size_t sim_disk_open_handles(const struct sim_disk *disk);

struct sim_disk_bit {
    char name[SIM_DISK_NAME_BYTES];
    uint64_t offset;
    unsigned bit; /* 0 to 7 */
};

/*
 * Picks a bit at or after `offset` in a file whose name starts with `prefix`; false if there is
 * none. storage/format.h turns a segment's name and offset into a log position.
 */
bool sim_disk_pick_bit(struct sim_disk *disk, const char *prefix, uint64_t offset,
                       struct sim_disk_bit *bit);

/* False if there is no such byte. */
bool sim_disk_flip(struct sim_disk *disk, const struct sim_disk_bit *bit);

#endif
