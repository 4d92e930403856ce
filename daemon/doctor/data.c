/* The data folder: whether it lasts, has room, and syncs in time. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "daemon/doctor/checks.h"
#include "daemon/doctor/site.h"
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

struct holdings {
    uint64_t log_bytes;
    uint64_t reserve_bytes;
};

static struct holdings holdings_of(const struct site *site)
{
    struct holdings held = {0};
    DIR *folder = site->exists ? opendir(site->nearest) : NULL;
    if (folder == NULL)
        return held;
    const struct dirent *entry;
    while ((entry = readdir(folder)) != NULL) {
        struct stat found;
        if (fstatat(dirfd(folder), entry->d_name, &found, 0) != 0 || !S_ISREG(found.st_mode))
            continue;
        if (strcmp(entry->d_name, RESERVE_NAME) == 0)
            held.reserve_bytes = (uint64_t)found.st_size;
        else
            held.log_bytes += (uint64_t)found.st_size;
    }
    closedir(folder);
    return held;
}

static void check_room(struct visit *visit, const struct patient *patient, const struct site *site)
{
    struct topic topic = topic_of(visit, "data", patient->index);
    const char *folder = patient->data_folder;
    uint64_t retain = visit->config.retain_bytes;
    struct holdings held = holdings_of(site);
    uint64_t growth = retain - min_u64(retain, held.log_bytes);
    uint64_t reserve = visit->config.durability == DURABILITY_DISK ? 0 : visit->config.ring_bytes;
    reserve -= min_u64(reserve, held.reserve_bytes);
    struct amount room = amount_of_bytes(site->free_bytes);
    if (site->free_bytes < LEAST_ROOM_BYTES)
        report_failure(topic, "make room there, run `baton trim`, or choose another data_dir",
                       "%s has only %s free, and the log needs %s to grow", folder, room.text,
                       amount_of_bytes(LEAST_ROOM_BYTES).text);
    else if (site->free_bytes < LEAST_ROOM_BYTES + reserve)
        report_failure(topic, "make room there, lower ring_size, or choose another data_dir",
                       "%s has only %s free, and needs %s for the log and a reserve of %s to save "
                       "the ring at a stop",
                       folder, room.text, amount_of_bytes(LEAST_ROOM_BYTES).text,
                       amount_of_bytes(reserve).text);
    else if (site->free_bytes - reserve < growth)
        report_warning(topic, "make room there, or lower retain",
                       "%s has %s free for the log, and retain lets it grow by %s", folder,
                       amount_of_bytes(site->free_bytes - reserve).text,
                       amount_of_bytes(growth).text);
    else if (!site->in_memory)
        report_ok(topic, "%s%s has %s free", folder, site->exists ? "" : ", yet to be made,",
                  room.text);
    if (site->in_memory)
        (visit->config.durability == DURABILITY_DISK ? report_failure : report_warning)(
            topic, "set data_dir to a folder on a disk",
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
    uint64_t unfit_ns = TIMEOUTS_OF_PATIENCE / 2 * config->timeout_ns;
    if (slowest_ns >= unfit_ns)
        report_warning(topic, FASTER_DISK ", or raise timeout",
                       "%s, and a member whose disk stalls for %s is unfit to lead", took,
                       amount_of_time(unfit_ns).text);
    else if (durable && median_ns > config->timeout_ns)
        report_warning(topic, FASTER_DISK ", or set durability = memory",
                       "%s, longer than the timeout of %s, and every commit waits for one", took,
                       amount_of_time(config->timeout_ns).text);
    else
        report_ok(topic, "%s; %s", took,
                  durable ? "every commit waits for one" : "commits do not wait for it");
}

static void check_sync(struct visit *visit, const struct patient *patient, const struct site *site)
{
    struct topic topic = topic_of(visit, "sync", patient->index);
    struct sync_times times;
    int fd = open_scratch_file(site->nearest);
    if (fd >= 0 && time_syncs(&times, fd) == 0) {
        judge_syncs(topic, &visit->config, &times);
    } else {
        struct error error;
        error_system(&error, "cannot write and sync a file in %s", site->nearest);
        report_failure(topic, "check the disk and the kernel's log, or choose another data_dir",
                       "%s", error.text);
    }
    if (fd >= 0)
        close(fd);
}

void check_data(struct visit *visit)
{
    for (size_t i = 0; i < visit->patient_count; i++) {
        const struct patient *patient = &visit->patients[i];
        struct site site;
        if (!site_survey(&site, patient->data_folder, topic_of(visit, "data", patient->index)))
            continue;
        check_room(visit, patient, &site);
        check_sync(visit, patient, &site);
    }
}
