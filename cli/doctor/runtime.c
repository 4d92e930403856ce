/* The runtime folder: whether it is in memory, has room, and will stay. */
#include <stdio.h>
#include <sys/stat.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/folders.h"
#include "fabric/beacon.h"
#include "fabric/loopback.h"
#include "fabric/shm/inbox.h"
#include "fabric/tmpfs.h"
#include "storage/folder.h"
#include "storage/logind.h"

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

static void check_room(struct doctor *doctor, const struct survey *survey)
{
    struct topic topic = topic_of(doctor, "runtime", NO_MEMBER);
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

void check_runtime(struct doctor *doctor)
{
    struct survey survey;
    struct error error;
    bool room_checked = false;
    for (size_t i = 0; i < doctor->local_count; i++) {
        const struct local_member *local = &doctor->locals[i];
        struct topic topic = topic_of(doctor, "runtime", local->index);
        if (!survey_folder(&survey, local->runtime_folder, topic))
            continue;
        if (local->presence == PRESENCE_RUNNING &&
            folder_check_runtime_files(local->runtime_folder, &error) != 0)
            finding_failure(topic, FOLDER_RUNTIME_REMEDY, "%s", error.text);
        if (!room_checked)
            check_room(doctor, &survey);
        room_checked = true;
    }
    if (room_checked && logind_check(doctor->locals[0].runtime_folder, &error) != 0)
        finding_warning(topic_of(doctor, "logout", NO_MEMBER), LOGIND_REMEDY, "%s", error.text);
}
