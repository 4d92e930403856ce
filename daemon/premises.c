#include "daemon/premises.h"

#include <inttypes.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/config/label.h"
#include "daemon/last_run.h"
#include "daemon/privacy.h"
#include "daemon/versions.h"
#include "member/member.h"
#include "net/listener.h"
#include "storage/folder.h"
#include "storage/posix_files.h"
#include "storage/restoring.h"

#define RING_NAME "ring"

/* A data_dir that is written in the file is taken at its word, and then the log's list decides. */
static int refuse_others_folders(struct premises *premises, struct error *error)
{
    const struct config *config = &premises->place->config;
    int self = premises->place->self;
    char ring[PATH_MAX];
    if (config_node_path(ring, config->runtime_dir, self, RING_NAME, error) != 0)
        return -1;
    /* After a crash, it may be all that holds the other cluster's newest entries. */
    bool has_ring = access(ring, F_OK) == 0;
    premises->hopeless =
        (config->data_dir_is_default &&
         label_check_folder(config, config->data_dir, self, error) != 0) ||
        (has_ring && label_check_folder(config, config->runtime_dir, self, error) != 0);
    return premises->hopeless ? -1 : 0;
}

/* Without a label, the list of members that was saved there tells whose folder it is. */
static int refuse_others_log(struct premises *premises, struct error *error)
{
    const struct config *config = &premises->place->config;
    const struct store_found *found = store_found(premises->store);
    int self = premises->place->self;
    struct label label;
    if (!config->data_dir_is_default || label_read(&label, config->data_dir, self) ||
        !found->has_state || found->state.configuration.version == 0 ||
        !has_member(found->state.configuration.members, self))
        return 0;
    struct config_member saved = config_member_of(&found->state.configuration, self);
    config_member_text(&saved, label.address);
    label.hosts_file[0] = '\0';
    premises->hopeless = label_check(&label, config, config->data_dir, self, error) != 0;
    return premises->hopeless ? -1 : 0;
}

static int take_folder(const char *path, gid_t group, int *lock, struct error *error)
{
    if (privacy_check_parents(path, group, error) != 0)
        return -1;
    *lock = folder_lock(path, error);
    return *lock < 0 ? -1 : privacy_close(path, error);
}

static int take_folders(struct premises *premises, gid_t group, struct error *error)
{
    const struct place *place = premises->place;
    /* In this order, since they may share parents. */
    if (folder_make_reachable(place->runtime_folder, error) != 0 ||
        folder_make(place->data_folder, error) != 0 ||
        take_folder(place->data_folder, group, &premises->data_lock, error) != 0)
        return -1;
    if (!folder_is_same(place->data_folder, place->runtime_folder) &&
        take_folder(place->runtime_folder, group, &premises->runtime_lock, error) != 0)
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

static int bind_sockets(struct premises *premises, gid_t group, struct error *error)
{
    const struct place *place = premises->place;
    premises->peer_socket = listener_bind_tcp("peers", &place->address, error);
    if (premises->peer_socket < 0)
        return -1;
    premises->client_socket = listener_bind_unix(place->runtime_folder, SESSION_SOCKET_NAME, error);
    if (premises->client_socket < 0)
        return -1;
    if (group == NO_GROUP)
        return 0;
    return privacy_share_socket(place->runtime_folder, SESSION_SOCKET_NAME, group, error);
}

static int open_store(struct premises *premises, struct error *error)
{
    premises->files = posix_files_open(premises->place->data_folder, error);
    enum folder_content content;
    if (premises->files == NULL || restoring_survey(premises->files, &content, error) != 0)
        return -1;
    if (content == FOLDER_HALF_RESTORED)
        return error_set(error,
                         "%s holds part of a backup, from a restore that was interrupted: run "
                         "`baton restore` again, or remove the folder",
                         premises->place->data_folder);
    premises->store =
        store_open_vetted(premises->files, STORE_SEGMENT_BYTES, versions_check_store, error);
    if (premises->store == NULL)
        return error_set(error, "cannot use %s: %s", premises->place->data_folder, error->text);
    return 0;
}

static int open_ring(struct premises *premises, struct error *error)
{
    const struct config *config = &premises->place->config;
    struct region *region = &premises->region;
    char path[PATH_MAX];
    if (config_node_path(path, config->runtime_dir, premises->place->self, RING_NAME, error) != 0 ||
        region_open(region, path, config->ring_bytes, error) != 0)
        return -1;
    premises->has_region = true;
    return versions_check_ring(region, error);
}

static int refuse_if_removed(struct premises *premises, struct error *error)
{
    if (member_check_not_removed(premises->store, error) == 0)
        return 0;
    premises->hopeless = true;
    premises_remove_ring(premises);
    return error_set(error, "cannot use %s: %s", premises->place->data_folder, error->text);
}

static int match_ring_to_store(struct premises *premises, struct error *error)
{
    const struct config *config = &premises->place->config;
    struct region *region = &premises->region;
    int is_current = member_check_ring(region->keep, premises->store, error);
    if (is_current <= 0)
        return is_current < 0 ? -1 : region_renew(region, config->ring_bytes, error);
    /* It may hold acknowledged entries that are not on disk yet. */
    if (region->ring_bytes != config->ring_bytes)
        log_line("keeping the last run's ring of %" PRIu64 " KiB: ring_size = %" PRIu64
                 " KiB takes effect after a clean stop",
                 region->ring_bytes / KIB, config->ring_bytes / KIB);
    return 0;
}

/* They spare the TLB and the adapter's like of it, and a killed member is gone the sooner. */
static void try_huge_pages(const struct premises *premises)
{
    struct error error;
    if (premises->place->config.huge_pages && region_use_huge_pages(&premises->region, &error) != 0)
        log_line("the ring does without huge pages: %s", error.text);
}

int premises_open(struct premises *premises, const struct place *place, struct error *error)
{
    *premises = (struct premises){
        .place = place,
        .data_lock = -1,
        .runtime_lock = -1,
        .peer_socket = -1,
        .client_socket = -1,
    };
    gid_t group;
    if (privacy_find_group(place->config.group, &group, error) == 0 &&
        refuse_others_folders(premises, error) == 0 && take_folders(premises, group, error) == 0 &&
        bind_sockets(premises, group, error) == 0 && open_ring(premises, error) == 0 &&
        open_store(premises, error) == 0 && refuse_others_log(premises, error) == 0 &&
        refuse_if_removed(premises, error) == 0 &&
        last_run_check(place, premises->store, error) == 0 &&
        match_ring_to_store(premises, error) == 0) {
        try_huge_pages(premises);
        return 0;
    }
    premises_close(premises);
    return -1;
}

void premises_label(const struct premises *premises)
{
    const struct config *config = &premises->place->config;
    label_write(config, config->data_dir, premises->place->self);
    label_write(config, config->runtime_dir, premises->place->self);
}

void premises_remove_socket(const struct premises *premises)
{
    const struct place *place = premises->place;
    char path[PATH_MAX];
    struct error ignored;
    if (config_node_path(path, place->config.runtime_dir, place->self, SESSION_SOCKET_NAME,
                         &ignored) == 0)
        (void)unlink(path);
}

void premises_remove_ring(const struct premises *premises)
{
    (void)unlink(premises->region.path);
    label_remove(premises->place->config.runtime_dir, premises->place->self);
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

void premises_close(struct premises *premises)
{
    if (premises->has_region)
        region_close(&premises->region);
    if (premises->store != NULL)
        store_close(premises->store);
    if (premises->files != NULL)
        posix_files_close(premises->files);
    if (premises->client_socket >= 0)
        premises_remove_socket(premises);
    close_if_open(premises->client_socket);
    close_if_open(premises->peer_socket);
    close_if_open(premises->runtime_lock);
    close_if_open(premises->data_lock);
}
