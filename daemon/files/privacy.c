#include "daemon/files/privacy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"

#define SOCKET_MODE (S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP)

int privacy_find_group(const char *name, gid_t *group, struct error *error)
{
    if (group_find(name, group, error) != 0)
        return -1;
    if (*group == NO_GROUP || geteuid() == 0 || getegid() == *group || group_member(*group))
        return 0;
    return error_set(error,
                     "batond runs as user %u, who is not in the group %s; add that user with "
                     "usermod -aG, and start batond from a new login",
                     geteuid(), name);
}

static int close_entry(int folder_fd, const char *folder, const char *name, struct error *error)
{
    struct stat found;
    /* On shm, a peer that is running may have just removed it. */
    if (fstatat(folder_fd, name, &found, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? 0 : error_system(error, "cannot use %s/%s", folder, name);
    /* Root's may be the lost+found of a disk that is mounted here. */
    if (found.st_uid != geteuid() && found.st_uid != 0)
        return error_set(error,
                         "%s/%s belongs to user %u, but batond runs as user %u; if you trust it, "
                         "change its owner, and otherwise move it away",
                         folder, name, found.st_uid, geteuid());
    if (found.st_uid != geteuid() || S_ISLNK(found.st_mode) ||
        (found.st_mode & (S_IRWXG | S_IRWXO)) == 0 ||
        fchmodat(folder_fd, name, found.st_mode & S_IRWXU, 0) == 0 || errno == ENOENT)
        return 0;
    return error_system(error, "cannot make %s/%s private", folder, name);
}

int privacy_close(const char *folder, struct error *error)
{
    DIR *listing = opendir(folder);
    if (listing == NULL)
        return error_system(error, "cannot open %s", folder);
    /* The folder first, so that nothing is added behind our back. */
    int result = close_entry(dirfd(listing), folder, ".", error);
    const struct dirent *entry;
    while (result == 0 && (entry = readdir(listing)) != NULL) {
        if (strcmp(entry->d_name, "..") != 0)
            result = close_entry(dirfd(listing), folder, entry->d_name, error);
    }
    closedir(listing);
    return result;
}

static bool lets_group_replace(const struct stat *folder, gid_t group)
{
    return folder->st_gid == group && (folder->st_mode & (S_IWGRP | S_ISVTX)) == S_IWGRP;
}

static bool keeps_group_out(const struct stat *folder, gid_t group)
{
    return (folder->st_mode & (folder->st_gid == group ? S_IXGRP : S_IXOTH)) == 0;
}

/* Whether `test` holds for a folder above this one; if so, the nearest is left in `parent`. */
static bool find_parent(char parent[PATH_MAX], const char *folder,
                        bool (*test)(const struct stat *, gid_t), gid_t group)
{
    if (realpath(folder, parent) == NULL)
        return false;
    for (char *slash = strrchr(parent, '/'); slash > parent; slash = strrchr(parent, '/')) {
        *slash = '\0';
        struct stat found;
        if (stat(parent, &found) == 0 && test(&found, group))
            return true;
    }
    return false;
}

int privacy_check_parents(const char *folder, gid_t group, struct error *error)
{
    char parent[PATH_MAX];
    if (!find_parent(parent, folder, lets_group_replace, group))
        return 0;
    return error_set(error, "the group's users could replace %s; run chmod g-w on %s", folder,
                     parent);
}

int privacy_share_socket(const char *folder, const char *name, gid_t group, struct error *error)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return error_set(error, "the path %s is too long", folder);
    if (chown(path, (uid_t)-1, group) != 0 || chmod(path, SOCKET_MODE) != 0 ||
        chown(folder, (uid_t)-1, group) != 0 || chmod(folder, S_IRWXU | S_IXGRP) != 0)
        return error_system(error, "cannot open %s to group %u", path, group);
    /* They may be closed for a reason, or open through an ACL or another group. */
    if (find_parent(path, folder, keeps_group_out, group))
        log_line("warning: the group's users cannot pass through %s to the socket; run chmod a+x "
                 "on it, or choose another runtime_dir",
                 path);
    return 0;
}
