#include "daemon/files/folders.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/config/label.h"
#include "storage/folder.h"
#include "storage/logind.h"

#define WATCH_INTERVAL_MS 1000
#define SOCKET_MODE (S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP)

/* Like group_find(), but refuses a group that this process cannot give its files to. */
static int find_group(const char *name, gid_t *group, struct error *error)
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

int folders_make_private(const char *folder, struct error *error)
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

int folders_share_socket(const char *folder, const char *name, gid_t group, struct error *error)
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

/* A data_dir that is written in the file is taken at its word, and then the log's list decides. */
static int refuse_others_folders(struct folders *folders, struct error *error)
{
    const struct config *config = &folders->place->config;
    int self = folders->place->self;
    char ring[PATH_MAX];
    if (config_node_path(ring, config->runtime_dir, self, RING_NAME, error) != 0)
        return -1;
    /* After a crash, it may be all that holds the other cluster's newest entries. */
    bool has_ring = access(ring, F_OK) == 0;
    folders->foreign =
        (config->data_dir_is_default &&
         label_check_folder(config, config->data_dir, self, error) != 0) ||
        (has_ring && label_check_folder(config, config->runtime_dir, self, error) != 0);
    return folders->foreign ? -1 : 0;
}

static int take_folder(const char *path, gid_t group, int *lock, struct error *error)
{
    char parent[PATH_MAX];
    if (find_parent(parent, path, lets_group_replace, group))
        return error_set(error, "the group's users could replace %s; run chmod g-w on %s", path,
                         parent);
    *lock = folder_lock(path, error);
    return *lock < 0 ? -1 : folders_make_private(path, error);
}

int folders_take(struct folders *folders, const struct place *place, struct error *error)
{
    *folders = (struct folders){.place = place, .data_lock = -1, .runtime_lock = -1};
    if (find_group(place->config.group, &folders->group, error) != 0 ||
        refuse_others_folders(folders, error) != 0)
        return -1;
    /* In this order, since they may share parents. */
    if (folder_make_reachable(place->runtime_folder, error) != 0 ||
        folder_make(place->data_folder, error) != 0 ||
        take_folder(place->data_folder, folders->group, &folders->data_lock, error) != 0)
        return -1;
    if (!folder_is_same(place->data_folder, place->runtime_folder) &&
        take_folder(place->runtime_folder, folders->group, &folders->runtime_lock, error) != 0)
        return -1;
    /* Were it left, a start that fails would leave its own ring under another member's label. */
    struct error foreign;
    if (label_check_folder(&place->config, place->config.runtime_dir, place->self, &foreign) != 0)
        label_remove(place->config.runtime_dir, place->self);
    if (!folder_is_in_memory(place->runtime_folder))
        log_line("warning: %s is not on tmpfs, so the ring is slow and RDMA may refuse it; set "
                 "runtime_dir to a folder under /run or /dev/shm",
                 place->runtime_folder);
    return 0;
}

void folders_release(struct folders *folders)
{
    if (folders->runtime_lock >= 0)
        close(folders->runtime_lock);
    if (folders->data_lock >= 0)
        close(folders->data_lock);
}

int folders_check_owner(struct folders *folders, const struct store_found *found,
                        struct error *error)
{
    const struct config *config = &folders->place->config;
    int self = folders->place->self;
    struct label label;
    if (!config->data_dir_is_default || label_read(&label, config->data_dir, self) ||
        !found->has_state || found->state.configuration.version == 0 ||
        !has_member(found->state.configuration.members, self))
        return 0;
    struct config_member saved = config_member_of(&found->state.configuration, self);
    config_member_text(&saved, label.address);
    label.hosts_file[0] = '\0';
    folders->foreign = label_check(&label, config, config->data_dir, self, error) != 0;
    return folders->foreign ? -1 : 0;
}

void folders_label(const struct folders *folders)
{
    const struct config *config = &folders->place->config;
    label_write(config, config->data_dir, folders->place->self);
    label_write(config, config->runtime_dir, folders->place->self);
}

/* It goes on serving: its mappings outlive their names, and its peers may have lost theirs too. */
static void on_timer(uv_timer_t *timer)
{
    const struct folders *folders = timer->data;
    struct error error;
    if (folder_check_runtime_files(folders->place->runtime_folder, &error) == 0)
        return;
    log_line("warning: %s; " FOLDER_RUNTIME_REMEDY, error.text);
    uv_timer_stop(timer);
}

void folders_watch(struct folders *folders, uv_loop_t *loop)
{
    struct error error;
    if (logind_check(folders->place->runtime_folder, &error) != 0)
        log_line("warning: %s; " LOGIND_REMEDY, error.text);
    uv_timer_init(loop, &folders->watch);
    folders->watch.data = folders;
    uv_timer_start(&folders->watch, on_timer, WATCH_INTERVAL_MS, WATCH_INTERVAL_MS);
}

void folders_stop_watching(struct folders *folders)
{
    uv_close((uv_handle_t *)&folders->watch, NULL);
}
