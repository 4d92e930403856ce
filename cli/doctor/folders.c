/* Whether a member's folders are usable, have room, last, and sync in time. They need not exist. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "common/base/clock.h"
#include "fabric/beacon.h"
#include "fabric/proof.h"
#include "fabric/shm/inbox.h"
#include "fabric/tmpfs.h"
#include "member/member.h"
#include "storage/folder.h"
#include "storage/format.h"
#include "storage/logind.h"

#define SCRATCH_BYTES MIB
#define ANOTHER_FOLDER "or name another folder in the hosts file"

#define LEAST_ROOM_BYTES (32 * MIB) /* two segments */
#define MAX_SYNCS 9
#define SYNCING_NS SECOND /* after which no further sync is begun */
#define FASTER_DISK "put data_dir on a faster or less busy disk"

struct survey {
    char nearest[PATH_MAX]; /* the folder, or else the closest above it that exists */
    bool exists;
    bool in_memory;
    uint64_t free_bytes;
};

struct sync_times {
    uint64_t ns[MAX_SYNCS];
    size_t count;
};

struct disk_use {
    uint64_t log_bytes;
    uint64_t reserve_bytes;
};

/* UINT64_MAX where there is no bound. */
static uint64_t free_bytes_at(const char *path)
{
    /* ramfs, and tmpfs without a size, report no blocks at all. */
    struct statvfs system;
    bool bounded = statvfs(path, &system) == 0 && system.f_blocks > 0;
    return bounded ? (uint64_t)system.f_bavail * system.f_frsize : UINT64_MAX;
}

/* Makes a new private folder as close above `folder` as it can. Sets errno on failure. */
static bool make_scratch_near(char scratch[PATH_MAX], const char *folder)
{
    char copy[PATH_MAX];
    struct stat found;
    (void)snprintf(copy, sizeof copy, "%s", folder);
    char *parent = dirname(copy);
    folder_find_nearest(parent, &found);
    errno = ENAMETOOLONG;
    return snprintf(scratch, PATH_MAX, "%s/baton-doctor-XXXXXX", parent) < PATH_MAX &&
           mkdtemp(scratch) != NULL;
}

/* The daemon's own tests of the folders on the way, tried on a scratch folder beside its own. */
static bool parents_are_safe(const char *folder, struct topic topic)
{
    char scratch[PATH_MAX];
    if (!make_scratch_near(scratch, folder))
        return true;
    struct error error;
    bool safe = folder_make(scratch, &error) == 0;
    rmdir(scratch);
    if (safe)
        return true;
    /* Its text may name the scratch folder, which means nothing to the reader. */
    char *name = strstr(error.text, scratch);
    if (name != NULL) {
        *name = '\0';
        error_set(&error, "%s%s%s", error.text, folder, name + strlen(scratch));
    }
    finding_failure(topic, "correct the owner and mode, " ANOTHER_FOLDER, "%s", error.text);
    return false;
}

static bool is_usable(const struct survey *survey, const struct stat *found, const char *folder,
                      struct topic topic)
{
    if (!S_ISDIR(found->st_mode)) {
        finding_failure(topic, "move it away, " ANOTHER_FOLDER, "%s is not a folder",
                        survey->nearest);
        return false;
    }
    bool closed = faccessat(AT_FDCWD, survey->nearest, X_OK, AT_EACCESS) != 0;
    if ((survey->exists || closed) && found->st_uid != geteuid()) {
        finding_warning(topic, "run batond and `baton doctor` as that user, " ANOTHER_FOLDER,
                        "%s belongs to user %u, not to this one, so it was not checked",
                        survey->nearest, found->st_uid);
        return false;
    }
    if (faccessat(AT_FDCWD, survey->nearest, W_OK | X_OK, AT_EACCESS) != 0) {
        struct error error;
        error_system(&error, "cannot write in %s", survey->nearest);
        finding_failure(topic, "make the folder and give it to batond's user, " ANOTHER_FOLDER,
                        "%s cannot be used: %s", folder, error.text);
        return false;
    }
    if (survey->exists && (found->st_mode & S_IWOTH) != 0) {
        finding_failure(topic, "check its files, then run chmod 700 on it",
                        "any user can write to %s", folder);
        return false;
    }
    return parents_are_safe(folder, topic);
}

/* Gives false, having reported why, if batond could not use the folder as this user. */
static bool survey_folder(struct survey *survey, const char *folder, struct topic topic)
{
    struct stat found = {0};
    (void)snprintf(survey->nearest, sizeof survey->nearest, "%s", folder);
    folder_find_nearest(survey->nearest, &found);
    survey->exists = strcmp(survey->nearest, folder) == 0;
    survey->in_memory = folder_is_in_memory(survey->nearest);
    survey->free_bytes = free_bytes_at(survey->nearest);
    return is_usable(survey, &found, folder, topic);
}

/* Beside the member's own files, unless that would take the last of their room. */
bool make_scratch_folder(char folder[PATH_MAX], const struct local_member *local)
{
    if (make_scratch_near(folder, local->runtime_folder)) {
        if (free_bytes_at(folder) >= SCRATCH_BYTES)
            return true;
        rmdir(folder);
    }
    return make_scratch_near(folder, "/dev/shm/beside");
}

static bool has_ring(const struct doctor *doctor, const struct local_member *local)
{
    char path[PATH_MAX];
    struct error ignored;
    struct stat found;
    return config_node_path(path, doctor->config.runtime_dir, local->index, "ring", &ignored) ==
               0 &&
           stat(path, &found) == 0 && found.st_size > 0;
}

/* What the members here have yet to reserve. They share one runtime_dir, and so its room. */
static uint64_t bytes_to_start(const struct doctor *doctor)
{
    const struct config *config = &doctor->config;
    uint64_t inbox = sizeof(struct inbox_file) + region_page_bytes();
    uint64_t needed = 0;
    for (size_t i = 0; i < doctor->local_count; i++) {
        if (doctor->locals[i].presence != PRESENCE_STOPPED)
            continue;
        needed += BEACON_FILE_BYTES + region_page_bytes(); /* and the lock */
        if (config->fabric == FABRIC_SHM)
            needed += (config->member_count - 1) * inbox;
        else
            needed += LOOPBACK_SIDES * (region_file_bytes(LOOPBACK_RING_BYTES) + BEACON_FILE_BYTES);
        if (!has_ring(doctor, &doctor->locals[i]))
            needed += region_file_bytes(config->ring_bytes);
    }
    return needed;
}

static void check_runtime_room(const struct doctor *doctor, const struct survey *survey)
{
    struct topic topic = {"runtime", NO_MEMBER};
    const struct config *config = &doctor->config;
    uint64_t needed = bytes_to_start(doctor);
    uint64_t spare = config->fabric == FABRIC_SHM ? region_file_bytes(config->ring_bytes) : 0;
    char room[PATH_MAX + 128];
    (void)snprintf(room, sizeof room, "%s has %s free, and needs %s", config->runtime_dir,
                   amount_of_bytes(survey->free_bytes).text,
                   needed > 0 ? amount_of_bytes(needed).text : "no more");
    if (survey->free_bytes < needed)
        finding_failure(topic, TMPFS_REMEDY, "%s", room);
    else if (survey->free_bytes < needed + spare)
        finding_warning(topic, TMPFS_REMEDY,
                        "%s; but without %s to spare, a follower stops if its leader freezes in "
                        "mid-write",
                        room, amount_of_bytes(spare).text);
    else
        finding_ok(topic, "%s%s", room, survey->in_memory ? "; it is on tmpfs" : "");
    if (!survey->in_memory)
        finding_warning(topic, "set runtime_dir to a folder under /run or /dev/shm",
                        "%s is not on tmpfs, so the ring is slow and RDMA may refuse it",
                        config->runtime_dir);
}

void check_runtime(const struct doctor *doctor)
{
    struct survey survey;
    struct error error;
    bool room_checked = false;
    for (size_t i = 0; i < doctor->local_count; i++) {
        const struct local_member *local = &doctor->locals[i];
        struct topic topic = {"runtime", local->index};
        if (!survey_folder(&survey, local->runtime_folder, topic))
            continue;
        if (local->presence == PRESENCE_RUNNING &&
            folder_check_runtime_files(local->runtime_folder, &error) != 0)
            finding_failure(topic, FOLDER_RUNTIME_REMEDY, "%s", error.text);
        if (!room_checked)
            check_runtime_room(doctor, &survey);
        room_checked = true;
    }
    if (room_checked && logind_check(doctor->locals[0].runtime_folder, &error) != 0)
        finding_warning(((struct topic){"logout", NO_MEMBER}), LOGIND_REMEDY, "%s", error.text);
}

static struct disk_use disk_use_of(const struct survey *survey)
{
    struct disk_use used = {0};
    DIR *folder = survey->exists ? opendir(survey->nearest) : NULL;
    if (folder == NULL)
        return used;
    const struct dirent *entry;
    while ((entry = readdir(folder)) != NULL) {
        struct stat found;
        if (fstatat(dirfd(folder), entry->d_name, &found, 0) != 0 || !S_ISREG(found.st_mode))
            continue;
        if (strcmp(entry->d_name, RESERVE_NAME) == 0)
            used.reserve_bytes = (uint64_t)found.st_size;
        else
            used.log_bytes += (uint64_t)found.st_size;
    }
    closedir(folder);
    return used;
}

static void check_data_room(const struct doctor *doctor, const struct local_member *local,
                            const struct survey *survey)
{
    struct topic topic = {"data", local->index};
    const char *folder = local->data_folder;
    uint64_t retain = doctor->config.retain_bytes;
    struct disk_use used = disk_use_of(survey);
    uint64_t growth = retain - min_u64(retain, used.log_bytes);
    uint64_t reserve = doctor->config.durability == DURABILITY_DISK ? 0 : doctor->config.ring_bytes;
    reserve -= min_u64(reserve, used.reserve_bytes);
    struct amount room = amount_of_bytes(survey->free_bytes);
    if (survey->free_bytes < LEAST_ROOM_BYTES)
        finding_failure(topic, "make room there, run `baton trim`, or choose another data_dir",
                        "%s has only %s free, and the log needs %s to grow", folder, room.text,
                        amount_of_bytes(LEAST_ROOM_BYTES).text);
    else if (survey->free_bytes < LEAST_ROOM_BYTES + reserve)
        finding_failure(topic, "make room there, lower ring_size, or choose another data_dir",
                        "%s has only %s free, and needs %s for the log and a reserve of %s to save "
                        "the ring at a stop",
                        folder, room.text, amount_of_bytes(LEAST_ROOM_BYTES).text,
                        amount_of_bytes(reserve).text);
    else if (survey->free_bytes - reserve < growth)
        finding_warning(topic, "make room there, or lower retain",
                        "%s has %s free for the log, and retain lets it grow by %s", folder,
                        amount_of_bytes(survey->free_bytes - reserve).text,
                        amount_of_bytes(growth).text);
    else if (!survey->in_memory)
        finding_ok(topic, "%s%s has %s free", folder, survey->exists ? "" : ", yet to be made,",
                   room.text);
    bool durable = doctor->config.durability == DURABILITY_DISK;
    if (survey->in_memory)
        report_add(topic, durable ? FINDING_FAILURE : FINDING_WARNING,
                   "set data_dir to a folder on a disk",
                   "%s is in memory, so a reboot loses the log and the member's promises", folder);
}

/* Without a name where the file system can do that, so that the folder is left as it was. */
static int open_scratch_file(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);
    char path[PATH_MAX];
    if (fd >= 0 || snprintf(path, sizeof path, "%s/baton-doctor-XXXXXX", folder) >= PATH_MAX)
        return fd;
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

static int time_syncs(struct sync_times *times, int fd)
{
    uint8_t page[4096];
    uint64_t deadline_ns = clock_now_ns() + SYNCING_NS;
    for (times->count = 0; times->count < MAX_SYNCS;) {
        memset(page, (int)times->count + 1, sizeof page);
        uint64_t start_ns = clock_now_ns();
        errno = ENOSPC; /* what a short write means */
        if (pwrite(fd, page, sizeof page, 0) != sizeof page || fdatasync(fd) != 0)
            return -1;
        times->ns[times->count++] = clock_now_ns() - start_ns;
        if (clock_now_ns() >= deadline_ns)
            break;
    }
    return 0;
}

static int compare_times(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void judge_syncs(struct topic topic, const struct config *config, struct sync_times *times)
{
    qsort(times->ns, times->count, sizeof times->ns[0], compare_times);
    uint64_t median_ns = times->ns[times->count / 2];
    uint64_t slowest_ns = times->ns[times->count - 1];
    char took[128];
    (void)snprintf(took, sizeof took, "a sync takes %s (slowest of %zu: %s)",
                   amount_of_time(median_ns).text, times->count, amount_of_time(slowest_ns).text);
    bool durable = config->durability == DURABILITY_DISK;
    uint64_t unfit_ns = patience_ns(config->timeout_ns) / 2;
    if (slowest_ns >= unfit_ns)
        finding_warning(topic, FASTER_DISK ", or raise timeout",
                        "%s, and a member whose disk stalls for %s is unfit to lead", took,
                        amount_of_time(unfit_ns).text);
    else if (durable && median_ns > config->timeout_ns)
        finding_warning(topic, FASTER_DISK ", or set durability = memory",
                        "%s, longer than the timeout of %s, and every commit waits for one", took,
                        amount_of_time(config->timeout_ns).text);
    else
        finding_ok(topic, "%s; %s", took,
                   durable ? "every commit waits for one" : "commits do not wait for it");
}

static void check_sync(const struct doctor *doctor, const struct local_member *local,
                       const struct survey *survey)
{
    struct topic topic = {"sync", local->index};
    struct sync_times times;
    int fd = open_scratch_file(survey->nearest);
    if (fd >= 0 && time_syncs(&times, fd) == 0) {
        judge_syncs(topic, &doctor->config, &times);
    } else {
        struct error error;
        error_system(&error, "cannot write and sync a file in %s", survey->nearest);
        finding_failure(topic, "check the disk and the kernel's log, or choose another data_dir",
                        "%s", error.text);
    }
    if (fd >= 0)
        close(fd);
}

void check_data(const struct doctor *doctor)
{
    for (size_t i = 0; i < doctor->local_count; i++) {
        const struct local_member *local = &doctor->locals[i];
        struct survey survey;
        if (!survey_folder(&survey, local->data_folder, (struct topic){"data", local->index}))
            continue;
        check_data_room(doctor, local, &survey);
        check_sync(doctor, local, &survey);
    }
}
