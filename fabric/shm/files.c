#include "fabric/shm/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabric/shm/guard.h"
#include "fabric/tmpfs.h"

void beacon_path(char path[PATH_MAX], const char *folder)
{
    (void)snprintf(path, PATH_MAX, "%s/beacon", folder);
}

void bell_path(char path[PATH_MAX], const char *folder)
{
    (void)snprintf(path, PATH_MAX, "%s/bell", folder);
}

void inbox_path(char path[PATH_MAX], const char *folder, int sender)
{
    (void)snprintf(path, PATH_MAX, "%s/inbox-%d", folder, sender);
}

int peer_file_open(const char *path, int access, mode_t kind, struct stat *status,
                   struct error *error)
{
    int fd = open(path, access | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot open %s", path);
    if (fstat(fd, status) == 0 && (status->st_mode & S_IFMT) == kind && status->st_uid == geteuid())
        return fd;
    close(fd);
    return error_set(error, "%s is the wrong kind of file, or another user's", path);
}

void *peer_file_map(const char *path, int access, uint64_t bytes, struct error *error)
{
    struct stat status = {0};
    int fd = peer_file_open(path, access, S_IFREG, &status, error);
    if (fd < 0)
        return NULL;
    void *mapping = NULL;
    int protection = access == O_RDWR ? PROT_READ | PROT_WRITE : PROT_READ;
    if ((uint64_t)status.st_size == bytes)
        mapping = tmpfs_map(fd, 0, bytes, protection, path, error);
    else
        error_set(error, "%s has the wrong size", path);
    close(fd);
    return mapping;
}

int bell_open(const char *path, struct error *error)
{
    struct stat status;
    return peer_file_open(path, O_RDWR, S_IFIFO, &status, error);
}

void bell_ring(int bell)
{
    while (write(bell, "", 1) < 0 && errno == EINTR)
        continue;
}

void bell_clear(int bell)
{
    char rings[256];
    while (read(bell, rings, sizeof rings) == sizeof rings)
        continue;
}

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
    if ((unlink(path) < 0 && errno != ENOENT) || mkfifo(path, 0600) < 0)
        return error_system(error, "cannot create %s", path);
    local->bell = bell_open(path, error);
    if (local->bell < 0)
        unlink(path);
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

    randombytes_buf(&local->last_id, sizeof local->last_id);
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
    struct guard *guard = local->options.region->guard;
    crash_mark_set(&guard->crash_mark);
    close_files(local);
}
