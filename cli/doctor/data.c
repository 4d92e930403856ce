/* The data folder: whether it lasts, has room, and syncs in time. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/folders.h"
#include "common/base/clock.h"
#include "member/member.h"
#include "storage/format.h"

#define LEAST_ROOM_BYTES (32 * MIB) /* two segments */
#define MAX_SYNCS 9
#define SYNCING_NS SECOND /* after which no further sync is begun */
#define FASTER_DISK "put data_dir on a faster or less busy disk"

struct sync_times {
    uint64_t ns[MAX_SYNCS];
    size_t count;
};

struct disk_use {
    uint64_t log_bytes;
    uint64_t reserve_bytes;
};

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

static void check_room(struct doctor *doctor, const struct local_member *local,
                       const struct survey *survey)
{
    struct topic topic = topic_of(doctor, "data", local->index);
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

static void check_sync(struct doctor *doctor, const struct local_member *local,
                       const struct survey *survey)
{
    struct topic topic = topic_of(doctor, "sync", local->index);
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

void check_data(struct doctor *doctor)
{
    for (size_t i = 0; i < doctor->local_count; i++) {
        const struct local_member *local = &doctor->locals[i];
        struct survey survey;
        if (!survey_folder(&survey, local->data_folder, topic_of(doctor, "data", local->index)))
            continue;
        check_room(doctor, local, &survey);
        check_sync(doctor, local, &survey);
    }
}
