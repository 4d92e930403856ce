/*
 * Preloaded into batond, makes its disk hang or fail. Files in the folder $DISK_SHIM steer it:
 *
 *   hold-syncs, hold-writes   such calls wait for as long as the file exists
 *   hold-statvfs              and so do questions about free space
 *   fail-sync                 the next sync removes the file, and fails with EIO
 *
 * It reports by making files there: `held` once a call waits, and `retried` if the process syncs
 * again after a failure.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

static atomic_bool failed;

static const char *path_of(const char *name, char path[PATH_MAX])
{
    const char *folder = getenv("DISK_SHIM");
    if (folder == NULL)
        abort();
    (void)snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

static void report(const char *name)
{
    char path[PATH_MAX];
    int file = open(path_of(name, path), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file >= 0)
        close(file);
}

static void wait_while(const char *name)
{
    char path[PATH_MAX];
    while (access(path_of(name, path), F_OK) == 0) {
        report("held");
        (void)poll(NULL, 0, 5);
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

int fdatasync(int file)
{
    char path[PATH_MAX];
    wait_while("hold-syncs");
    if (failed)
        report("retried");
    if (unlink(path_of("fail-sync", path)) != 0)
        return fsync(file);
    failed = true;
    errno = EIO;
    return -1;
}

ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset)
{
    wait_while("hold-writes");
    return pwritev2(file, parts, count, offset, 0);
}

int statvfs(const char *path, struct statvfs *system)
{
    wait_while("hold-statvfs");
    int folder = open(path, O_PATH | O_CLOEXEC);
    int result = fstatvfs(folder, system);
    close(folder);
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
