#include "cli/backup/target.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "storage/folder.h"
#include "storage/posix_files.h"
#include "storage/restoring.h"

int target_init(struct target *target, const struct config *config, int member, struct error *error)
{
    *target = (struct target){.member = member, .of_service = config->of_service, .lock = -1};
    if (config_node_path(target->data_folder, config->data_dir, member, NULL, error) != 0)
        return -1;
    return config_node_path(target->runtime_folder, config->runtime_dir, member, NULL, error);
}

static int check_no_data(const struct target *target, struct files *files, struct error *error)
{
    enum folder_content content;
    if (restoring_survey(files, &content, error) != 0)
        return -1;
    if (content != FOLDER_HAS_DATA)
        return 0;
    return error_set(error,
                     "member %d already has data in %s. To replace that with the backup, move the "
                     "folder away first; to restore another member, name it with --node",
                     target->member, target->data_folder);
}

/* Root can write into the service's folder, but the service could not open what it wrote. */
static int check_user(const struct target *target, struct error *error)
{
    if (!target->of_service || geteuid() != 0)
        return 0;
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s", target->data_folder);
    struct stat found = {0};
    folder_find_nearest(folder, &found);
    if (found.st_uid == 0)
        return 0;
    return error_set(error,
                     "%s belongs to user %u, who could not open what root restores there: run "
                     "this as the service's user, with `sudo -u baton`",
                     folder, found.st_uid);
}

int target_check(const struct target *target, struct error *error)
{
    if (check_user(target, error) != 0)
        return -1;
    /* A daemon whose data folder was deleted under it still holds its runtime folder. */
    if (folder_probe_lock(target->data_folder) == EWOULDBLOCK ||
        folder_probe_lock(target->runtime_folder) == EWOULDBLOCK)
        return error_set(error,
                         "member %d is running, or is being restored. Stop it first, with `baton "
                         "local down --node %d` or its service manager",
                         target->member, target->member);
    if (access(target->data_folder, F_OK) != 0 && errno == ENOENT)
        return 0;
    struct files *files = posix_files_open(target->data_folder, error);
    int result = files != NULL ? check_no_data(target, files, error) : -1;
    posix_files_close(files);
    return result;
}

int target_take(struct target *target, struct error *error)
{
    /* The runtime folder may lie beside it, and a group's clients must be able to get there. */
    if (folder_make_reachable(target->data_folder, error) != 0)
        return -1;
    target->lock = folder_lock(target->data_folder, error);
    if (target->lock < 0)
        return -1;
    target->files = posix_files_open(target->data_folder, error);
    return target->files != NULL ? check_no_data(target, target->files, error) : -1;
}

void target_release(struct target *target)
{
    posix_files_close(target->files);
    if (target->lock >= 0)
        close(target->lock);
}
