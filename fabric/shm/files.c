#include "fabric/shm/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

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

int bell_create(const char *path, struct error *error)
{
    if ((unlink(path) < 0 && errno != ENOENT) || mkfifo(path, 0600) < 0)
        return error_system(error, "cannot create %s", path);
    int bell = bell_open(path, error);
    if (bell < 0)
        unlink(path);
    return bell;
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
