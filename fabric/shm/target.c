#include "fabric/shm/target.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabric/shm/files.h"
#include "fabric/tmpfs.h"

static int map_file(struct target *target, int fd, const struct stat *status, const char *path,
                    struct error *error)
{
    uint64_t page = region_page_bytes();
    uint64_t file_bytes = (uint64_t)status->st_size;
    uint64_t magic = 0;
    if (file_bytes <= 2 * page + GRANTED_RING_OFFSET ||
        pread(fd, &magic, sizeof magic, (off_t)page) < 0 || magic != GUARD_MAGIC)
        return error_set(error, "%s is not the ring of a member on the shm fabric", path);

    void *mapping = tmpfs_map(fd, page, file_bytes - page, PROT_READ | PROT_WRITE, path, error);
    if (!mapping)
        return -1;
    target_unmap(target);
    *target = (struct target){
        .guard = mapping,
        .granted = (uint8_t *)mapping + page,
        .granted_bytes = file_bytes - 2 * page,
        .inode = status->st_ino,
    };
    return 0;
}

int target_map(struct target *target, const char *path, struct error *error)
{
    struct stat status = {0};
    int fd = peer_file_open(path, O_RDWR, S_IFREG, &status, error);
    if (fd < 0)
        return -1;

    /* Our mapping keeps the old file alive, so its inode number cannot have been reused. */
    int result = 0;
    if (!target->guard || target->inode != status.st_ino)
        result = map_file(target, fd, &status, path, error);
    close(fd);
    return result;
}

void target_unmap(struct target *target)
{
    if (target->guard)
        munmap(target->guard, region_page_bytes() + target->granted_bytes);
    *target = (struct target){0};
}
