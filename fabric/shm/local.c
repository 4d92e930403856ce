#include "fabric/shm/local.h"

#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "fabric/shm/guard.h"

static void close_files(struct shm_local *local)
{
    char path[PATH_MAX];
    if (local->bell >= 0) {
        bell_path(path, local->folder);
        unlink(path);
        close(local->bell);
    }
    if (local->beacon) {
        beacon_path(path, local->folder);
        beacon_close(local->beacon, path);
    }
}

static int create_files(struct shm_local *local, struct error *error)
{
    char path[PATH_MAX];
    for (int sender = 0; sender < MAX_MEMBERS; sender++) {
        inbox_path(path, local->folder, sender);
        unlink(path);
    }
    beacon_path(path, local->folder);
    local->beacon = beacon_open(path, error);
    if (!local->beacon)
        return -1;
    bell_path(path, local->folder);
    local->bell = bell_create(path, error);
    return local->bell < 0 ? -1 : 0;
}

int shm_local_open(struct shm_local *local, const struct fabric_options *options,
                   struct error *error)
{
    *local = (struct shm_local){.options = *options, .bell = -1};
    if (options->folder[0] != '/' || strlen(options->folder) >= sizeof local->folder)
        return error_set(error, "runtime_dir must be an absolute path of under %d bytes",
                         MAX_FOLDER_BYTES);
    (void)snprintf(local->folder, sizeof local->folder, "%s", options->folder);
    local->options.folder = local->folder;

    if (getrandom(&local->last_id, sizeof local->last_id, 0) != sizeof local->last_id)
        return error_system(error, "cannot draw a random number");
    local->last_id -= local->last_id % GUARD_KEY_STEP;

    /* The guard last: the kernel marks the latest mutex first, so writes fail once a crash shows.
     */
    if (create_files(local, error) < 0 || guard_open(options->region, error) < 0) {
        close_files(local);
        return -1;
    }
    return 0;
}

uint64_t shm_local_fresh_id(struct shm_local *local)
{
    do
        local->last_id += GUARD_KEY_STEP;
    while (local->last_id == 0);
    return local->last_id;
}

void shm_local_close(struct shm_local *local)
{
    guard_close(local->options.region);
    close_files(local);
}
