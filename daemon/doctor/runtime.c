/* The runtime folder: whether it is in memory, has room, and will stay. */
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/doctor/checks.h"
#include "daemon/doctor/logind.h"
#include "daemon/doctor/site.h"
#include "daemon/doctor/watch.h"
#include "fabric/beacon.h"
#include "fabric/couple.h"
#include "fabric/shm/inbox.h"
#include "fabric/tmpfs.h"

static bool has_ring(const struct visit *visit, const struct patient *patient)
{
    char path[PATH_MAX];
    struct error ignored;
    struct stat found;
    return config_node_path(path, visit->config.runtime_dir, patient->index, "ring", &ignored) ==
               0 &&
           stat(path, &found) == 0 && found.st_size > 0;
}

/* What the members here have yet to reserve. They share one runtime_dir, and so its room. */
static uint64_t bytes_to_start(const struct visit *visit)
{
    const struct config *config = &visit->config;
    uint64_t inbox = sizeof(struct inbox_file) + region_page_bytes();
    uint64_t needed = 0;
    for (size_t i = 0; i < visit->patient_count; i++) {
        if (visit->patients[i].presence != PRESENCE_STOPPED)
            continue;
        needed += BEACON_FILE_BYTES + region_page_bytes(); /* and the lock */
        if (config->fabric == FABRIC_SHM)
            needed += (config->member_count - 1) * inbox;
        else
            needed += COUPLE_SIDES * (region_file_bytes(COUPLE_RING_BYTES) + BEACON_FILE_BYTES);
        if (!has_ring(visit, &visit->patients[i]))
            needed += region_file_bytes(config->ring_bytes);
    }
    return needed;
}

static void check_room(struct visit *visit, const struct site *site)
{
    struct topic topic = topic_of(visit, "runtime", NO_MEMBER);
    const struct config *config = &visit->config;
    uint64_t needed = bytes_to_start(visit);
    uint64_t spare = config->fabric == FABRIC_SHM ? region_file_bytes(config->ring_bytes) : 0;
    char room[PATH_MAX + 128];
    (void)snprintf(room, sizeof room, "%s has %s free, and needs %s", config->runtime_dir,
                   amount_of_bytes(site->free_bytes).text,
                   needed > 0 ? amount_of_bytes(needed).text : "no more");
    if (site->free_bytes < needed)
        report_failure(topic, TMPFS_REMEDY, "%s", room);
    else if (site->free_bytes < needed + spare)
        report_warning(topic, TMPFS_REMEDY,
                       "%s; but without %s to spare, a follower stops if its leader freezes in "
                       "mid-write",
                       room, amount_of_bytes(spare).text);
    else
        report_ok(topic, "%s%s", room, site->in_memory ? "; it is on tmpfs" : "");
    if (!site->in_memory)
        report_warning(topic, "set runtime_dir to a folder under /run or /dev/shm",
                       "%s is not on tmpfs, so the ring is slow and RDMA may refuse it",
                       config->runtime_dir);
}

void check_runtime(struct visit *visit)
{
    struct site site;
    struct error error;
    bool room_checked = false;
    for (size_t i = 0; i < visit->patient_count; i++) {
        const struct patient *patient = &visit->patients[i];
        struct topic topic = topic_of(visit, "runtime", patient->index);
        if (!site_survey(&site, patient->runtime_folder, topic))
            continue;
        if (patient->presence == PRESENCE_RUNNING &&
            watch_check(patient->runtime_folder, &error) != 0)
            report_failure(topic, WATCH_REMEDY, "%s", error.text);
        if (!room_checked)
            check_room(visit, &site);
        room_checked = true;
    }
    if (room_checked && logind_check(visit->patients[0].runtime_folder, &error) != 0)
        report_warning(topic_of(visit, "logout", NO_MEMBER), LOGIND_REMEDY, "%s", error.text);
}
