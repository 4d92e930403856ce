#include "storage/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/wire/session.h"

#define MAX_LINKS 40 /* as in the kernel */
#define LOCK_WAIT_NS (2 * SECOND)
#define LOCK_RETRY_NS (2 * MILLISECOND)

/* Links are followed here, not by the kernel, so that the way to their targets is checked too. */
struct walk {
    char here[PATH_MAX]; /* holds no links; empty at the root */
    char rest[PATH_MAX];
    bool shared; /* below a folder like /dev/shm, where anyone may have been first */
    int links;
    mode_t parent_mode;
};

int folder_sync(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot open %s", path);
    /* EINVAL: this file system has no need for it. */
    int result =
        fsync(fd) == 0 || errno == EINVAL ? 0 : error_system(error, "cannot sync %s", path);
    close(fd);
    return result;
}

static int refuse_owner(const char *path, uid_t owner, struct error *error)
{
    return error_set(error,
                     "%s belongs to user %u, but batond runs as user %u; change its owner, or "
                     "name another folder in the hosts file",
                     path, owner, geteuid());
}

static int make_missing(const char *parent, const char *path, mode_t mode, struct error *error)
{
    /* Members on one host may be making the same parents at the same time. */
    if (mkdir(path, S_IRWXU) == 0 ? chmod(path, mode) != 0 : errno != EEXIST)
        return error_system(error, "cannot make the folder %s", path);
    return folder_sync(parent, error);
}

static int follow_link(struct walk *walk, const char *path, struct error *error)
{
    /* A missing target is not made: it may be on a disk that is not mounted yet. */
    struct stat found;
    char target[PATH_MAX] = "";
    if (stat(path, &found) != 0 || readlink(path, target, sizeof target - 1) < 0)
        return error_system(error, "cannot follow the link %s", path);
    char rest[PATH_MAX];
    if (++walk->links > MAX_LINKS ||
        snprintf(rest, sizeof rest, "%s/%s", target, walk->rest) >= (int)sizeof rest)
        return error_set(error, "the path through the link %s is too long", path);
    memcpy(walk->rest, rest, strlen(rest) + 1);
    if (target[0] == '/') {
        walk->here[0] = '\0';
        walk->shared = false;
    }
    return 0;
}

/* Makes or checks `path`, which is one name further than the walk has come. */
static int make_step(struct walk *walk, const char *path, struct error *error)
{
    const char *parent = walk->here[0] != '\0' ? walk->here : "/";
    struct stat found;
    if (stat(parent, &found) != 0)
        return error_system(error, "cannot use %s", parent);
    if (S_ISDIR(found.st_mode) && (found.st_mode & S_IWOTH) != 0) {
        walk->shared = true;
        if ((found.st_mode & S_ISVTX) == 0)
            return error_set(error, "any user could replace %s; run chmod o-w or chmod +t on %s",
                             path, parent);
    }
    mode_t mode = walk->rest[0] != '\0' ? walk->parent_mode : S_IRWXU;
    if (lstat(path, &found) != 0 && make_missing(parent, path, mode, error) != 0)
        return -1;
    if (lstat(path, &found) != 0)
        return error_system(error, "cannot use %s", path);
    if (walk->shared && found.st_uid != geteuid() && found.st_uid != 0)
        return refuse_owner(path, found.st_uid, error);
    if (S_ISLNK(found.st_mode))
        return follow_link(walk, path, error);
    memcpy(walk->here, path, strlen(path) + 1);
    return 0;
}

static int check_own(const char *path, struct error *error)
{
    struct stat found;
    if (stat(path, &found) != 0)
        return error_system(error, "cannot use %s", path);
    if (!S_ISDIR(found.st_mode))
        return error_set(error, "%s is not a folder; move it away", path);
    if (found.st_uid != geteuid())
        return refuse_owner(path, found.st_uid, error);
    if ((found.st_mode & S_IWOTH) != 0)
        return error_set(error, "any user can write to %s; check its files, then run chmod 700",
                         path);
    return 0;
}

static int make_all(const char *path, mode_t parent_mode, struct error *error)
{
    struct walk walk = {.parent_mode = parent_mode};
    (void)snprintf(walk.rest, sizeof walk.rest, "%s", path);
    while (walk.rest[strspn(walk.rest, "/")] != '\0') {
        const char *name = walk.rest + strspn(walk.rest, "/");
        size_t length = strcspn(name, "/");
        char step[PATH_MAX];
        if (snprintf(step, sizeof step, "%s/%.*s", walk.here, (int)length, name) >= PATH_MAX)
            return error_set(error, "the path %s is too long", path);
        const char *after = name + length + strspn(name + length, "/");
        memmove(walk.rest, after, strlen(after) + 1);
        if (make_step(&walk, step, error) != 0)
            return -1;
    }
    return check_own(path, error);
}

int folder_make(const char *path, struct error *error)
{
    return make_all(path, S_IRWXU, error);
}

int folder_make_reachable(const char *path, struct error *error)
{
    return make_all(path, S_IRWXU | S_IXGRP | S_IXOTH, error);
}

static int refuse_holder(int fd, const char *path, struct error *error)
{
    char text[32] = "";
    long holder = pread(fd, text, sizeof text - 1, 0) > 0 ? strtol(text, NULL, 10) : 0;
    char who[48] = "";
    if (holder > 0)
        (void)snprintf(who, sizeof who, " (pid %ld)", holder);
    return error_set(error,
                     "%s is in use by another batond%s; stop that one, or give this one folders "
                     "of its own",
                     path, who);
}

static int take_lock(int fd, const char *path, struct error *error)
{
    uint64_t deadline_ns = clock_now_ns() + LOCK_WAIT_NS;
    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return error_system(error, "cannot lock %s", path);
        if (clock_now_ns() >= deadline_ns)
            return refuse_holder(fd, path, error);
        struct timespec pause = clock_timespec(LOCK_RETRY_NS);
        nanosleep(&pause, NULL);
    }
    /* The id serves only messages and `baton local down`: a full disk is no reason to stay down. */
    if (ftruncate(fd, 0) == 0)
        (void)dprintf(fd, "%d\n", getpid());
    return 0;
}

int folder_lock(const char *path, struct error *error)
{
    char name[PATH_MAX];
    if (snprintf(name, sizeof name, "%s/" FOLDER_LOCK_NAME, path) >= (int)sizeof name)
        return error_set(error, "the path %s is too long", path);
    int fd = open(name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return error_system(error, "cannot open %s", name);
    if (take_lock(fd, path, error) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

int folder_probe_lock(const char *path)
{
    char name[PATH_MAX + sizeof FOLDER_LOCK_NAME];
    (void)snprintf(name, sizeof name, "%s/" FOLDER_LOCK_NAME, path);
    int fd = open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int cause = flock(fd, LOCK_SH | LOCK_NB) == 0 ? 0 : errno;
    close(fd);
    return cause;
}

void folder_find_nearest(char path[PATH_MAX], struct stat *found)
{
    while (stat(path, found) != 0 && strcmp(path, "/") != 0) {
        char *slash = strrchr(path, '/');
        slash[slash == path ? 1 : 0] = '\0';
    }
}

bool folder_is_same(const char *path, const char *other)
{
    struct stat a;
    struct stat b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool folder_is_in_memory(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

static bool is_gone(const char *folder, const char *name)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return access(path, F_OK) != 0 && errno == ENOENT;
}

int folder_check_runtime_files(const char *folder, struct error *error)
{
    if (!is_gone(folder, "ring") && !is_gone(folder, SESSION_SOCKET_NAME))
        return 0;
    return error_set(error,
                     "files in %s were deleted under the running member, perhaps at a logout. "
                     "Without its socket no client on this host can connect, and without its ring "
                     "a crash counts as a power loss",
                     folder);
}
