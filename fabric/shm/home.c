#include "fabric/shm/home.h"

#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "fabric/shm/guard.h"

static void close_files(struct home *home)
{
    char path[PATH_MAX];
    if (home->bell >= 0) {
        bell_path(path, home->folder);
        unlink(path);
        close(home->bell);
    }
    if (home->beacon) {
        beacon_path(path, home->folder);
        beacon_close(home->beacon, path);
    }
}

static int create_files(struct home *home, struct error *error)
{
    char path[PATH_MAX];
    for (int sender = 0; sender < MAX_MEMBERS; sender++) {
        inbox_path(path, home->folder, sender);
        unlink(path);
    }
    beacon_path(path, home->folder);
    home->beacon = beacon_open(path, error);
    if (!home->beacon)
        return -1;
    bell_path(path, home->folder);
    home->bell = bell_create(path, error);
    return home->bell < 0 ? -1 : 0;
}

int home_open(struct home *home, const struct fabric_options *options, struct error *error)
{
    *home = (struct home){.options = *options, .bell = -1};
    if (options->folder[0] != '/' || strlen(options->folder) >= sizeof home->folder)
        return error_set(error, "runtime_dir must be an absolute path of under %d bytes",
                         MAX_FOLDER_BYTES);
    (void)snprintf(home->folder, sizeof home->folder, "%s", options->folder);
    home->options.folder = home->folder;

    if (getrandom(&home->last_id, sizeof home->last_id, 0) != sizeof home->last_id)
        return error_system(error, "cannot draw a random number");
    home->last_id -= home->last_id % GUARD_KEY_STEP;

    /* The guard last: the kernel marks the latest mutex first, so writes fail once a crash shows.
     */
    if (create_files(home, error) < 0 || guard_open(options->region, error) < 0) {
        close_files(home);
        return -1;
    }
    return 0;
}

uint64_t home_fresh_id(struct home *home)
{
    do
        home->last_id += GUARD_KEY_STEP;
    while (home->last_id == 0);
    return home->last_id;
}

void home_close(struct home *home)
{
    guard_close(home->options.region);
    close_files(home);
}
