#include "daemon/files/folders.h"

#include <unistd.h>

#include "common/base/log.h"
#include "common/config/label.h"
#include "daemon/files/privacy.h"
#include "storage/folder.h"
#include "storage/logind.h"

#define WATCH_INTERVAL_MS 1000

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
    if (privacy_check_parents(path, group, error) != 0)
        return -1;
    *lock = folder_lock(path, error);
    return *lock < 0 ? -1 : privacy_close(path, error);
}

int folders_take(struct folders *folders, const struct place *place, struct error *error)
{
    *folders = (struct folders){.place = place, .data_lock = -1, .runtime_lock = -1};
    if (privacy_find_group(place->config.group, &folders->group, error) != 0 ||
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
