#include "daemon/files/saved_state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/config/label.h"
#include "common/wire/member.h"
#include "consensus/keep.h"
#include "consensus/producers.h"
#include "member/member.h"
#include "storage/posix_files.h"
#include "storage/restoring.h"

#define SAVED_KEEP_NAME "last-run"

static int find_runtime_file(char path[PATH_MAX], const struct place *place, const char *name,
                             struct error *error)
{
    return config_node_path(path, place->config.runtime_dir, place->self, name, error);
}

/* Every version of these begins with its number, in four bytes. */
static int check_layout(const char *what, struct store_history layout, uint32_t known,
                        struct error *error)
{
    uint32_t version = 0;
    if (layout.length >= sizeof version)
        memcpy(&version, layout.bytes, sizeof version);
    if (version <= known)
        return 0;
    return error_set(error,
                     "its %s is in format %" PRIu32 ", and this Baton reads only up to format "
                     "%" PRIu32 ": run a newer Baton",
                     what, version, known);
}

/* Those that the store keeps without looking inside. */
static int check_store_layouts(const struct store_found *found, struct error *error)
{
    if (found->has_state && found->state.standing > STANDING_FORKED)
        return error_set(error, "its state was written by a newer version of Baton: run that one");
    if (check_layout("checkpoint", found->history, CHECKPOINT_VERSION, error) != 0)
        return -1;
    return check_layout("table of producers", found->producers, PRODUCERS_VERSION, error);
}

/* Were a newer keep taken for absent, that would cost the ring's entries. */
static int check_keep_layout(const struct region *region, struct error *error)
{
    uint64_t version = keep_version(region->keep);
    if (version <= KEEP_VERSION)
        return 0;
    return error_set(error,
                     "the notes in %s are in format %" PRIu64 ", and this Baton reads only up to "
                     "format %d. That ring may hold acknowledged entries: run a newer Baton",
                     region->path, version, KEEP_VERSION);
}

/*
 * Rule 13. A clean stop removes the ring, and that is just when folders are put back. So it leaves
 * the ring's keep behind, which names the run that the data folder must recall.
 */
static int save_keep(const struct place *place, const void *keep_area, struct error *error)
{
    char path[PATH_MAX];
    if (find_runtime_file(path, place, SAVED_KEEP_NAME, error) != 0)
        return -1;
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return error_system(error, "cannot create %s", path);
    int result = write(fd, keep_area, sizeof(struct keep_area)) == sizeof(struct keep_area)
                     ? 0
                     : error_system(error, "cannot write %s", path);
    close(fd);
    return result;
}

/* Makes the store blank if it is from before that run, and removes the file. */
static int check_saved_keep(const struct place *place, struct store *store, struct error *error)
{
    char path[PATH_MAX];
    if (find_runtime_file(path, place, SAVED_KEEP_NAME, error) != 0)
        return -1;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_system(error, "cannot open %s", path);
    struct keep_area area = {0}; /* one that was cut short fails its checksums */
    int result = read(fd, &area, sizeof area) < 0 ? error_system(error, "cannot read %s", path)
                                                  : member_check_ring(&area, store, error);
    close(fd);
    if (result < 0)
        return -1;
    return unlink(path) == 0 ? 0 : error_system(error, "cannot remove %s", path);
}

static int open_store(struct saved_state *state, struct error *error)
{
    state->files = posix_files_open(state->place->data_folder, error);
    enum folder_content content;
    if (state->files == NULL || restoring_survey(state->files, &content, error) != 0)
        return -1;
    if (content == FOLDER_HALF_RESTORED)
        return error_set(error,
                         "%s holds part of a backup, from a restore that was interrupted: run "
                         "`baton restore` again, or remove the folder",
                         state->place->data_folder);
    state->store = store_open_vetted(state->files, STORE_SEGMENT_BYTES, check_store_layouts, error);
    if (state->store == NULL)
        return error_set(error, "cannot use %s: %s", state->place->data_folder, error->text);
    return 0;
}

static int open_ring(struct saved_state *state, struct error *error)
{
    const struct config *config = &state->place->config;
    struct region *region = &state->region;
    char path[PATH_MAX];
    if (find_runtime_file(path, state->place, RING_NAME, error) != 0 ||
        region_open(region, path, config->ring_bytes, error) != 0)
        return -1;
    return check_keep_layout(region, error);
}

static void remove_ring(const struct saved_state *state)
{
    (void)unlink(state->region.path);
    label_remove(state->place->config.runtime_dir, state->place->self);
}

static int refuse_if_removed(struct saved_state *state, struct error *error)
{
    if (member_check_not_removed(state->store, error) == 0)
        return 0;
    state->removed = true;
    remove_ring(state);
    return error_set(error, "cannot use %s: %s", state->place->data_folder, error->text);
}

static int match_ring_to_store(struct saved_state *state, struct error *error)
{
    const struct config *config = &state->place->config;
    struct region *region = &state->region;
    int is_current = member_check_ring(region->keep, state->store, error);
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
static void try_huge_pages(const struct saved_state *state)
{
    struct error error;
    if (state->place->config.huge_pages && region_use_huge_pages(&state->region, &error) != 0)
        log_line("the ring does without huge pages: %s", error.text);
}

int saved_state_open(struct saved_state *state, struct folders *folders, struct error *error)
{
    *state = (struct saved_state){.place = folders->place};
    if (open_ring(state, error) != 0 || open_store(state, error) != 0 ||
        folders_check_owner(folders, store_found(state->store), error) != 0 ||
        refuse_if_removed(state, error) != 0 ||
        check_saved_keep(state->place, state->store, error) != 0 ||
        match_ring_to_store(state, error) != 0)
        return -1;
    try_huge_pages(state);
    return 0;
}

void saved_state_retire_ring(const struct saved_state *state)
{
    struct error error;
    if (save_keep(state->place, state->region.keep, &error) != 0)
        log_line("warning: %s", error.text);
    remove_ring(state);
}

void saved_state_close(struct saved_state *state)
{
    region_close(&state->region);
    store_close(state->store);
    posix_files_close(state->files);
}
