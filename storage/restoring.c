#include "storage/restoring.h"

#include "storage/io.h"

struct walk {
    struct io io;
    bool has_data;
    bool has_marker;
    enum store_result result;
};

static bool is_data(const char *name)
{
    uint64_t lineage = 0;
    struct log_point start;
    return strcmp(name, STATE_NAME) == 0 || strcmp(name, MANIFEST_NAME) == 0 ||
           strcmp(name, PRODUCERS_NAME) == 0 || parse_history_name(name, &lineage) ||
           parse_segment_name(name, &lineage, &start);
}

static bool note_file(void *context, const char *name)
{
    struct walk *walk = context;
    walk->has_data |= is_data(name);
    walk->has_marker |= strcmp(name, RESTORING_NAME) == 0;
    return true;
}

static bool remove_if_ours(void *context, const char *name)
{
    struct walk *walk = context;
    if (is_data(name) || strcmp(name, DRAFT_NAME) == 0 || is_spare_name(name))
        walk->result = io_remove(&walk->io, name);
    return walk->result == STORE_OK;
}

static enum store_result erase(struct walk *walk)
{
    TRY(io_list(&walk->io, remove_if_ours, walk));
    TRY(walk->result);
    return io_sync_folder(&walk->io);
}

static enum store_result set_marker(struct io *io)
{
    struct file marker = {0};
    TRY(io_create(io, &marker, RESTORING_NAME));
    io_close(io, &marker);
    return io_sync_folder(io);
}

static enum store_result clear_marker(struct io *io)
{
    TRY(io_remove(io, RESTORING_NAME));
    return io_sync_folder(io);
}

static int conclude(const struct walk *walk, bool done, struct error *error)
{
    return done ? 0 : error_set(error, "%s", walk->io.error.text);
}

int restoring_survey(struct files *files, enum folder_content *content, struct error *error)
{
    struct walk walk = {.io.files = files};
    bool listed = io_list(&walk.io, note_file, &walk) == STORE_OK;
    *content = walk.has_data ? FOLDER_HAS_DATA : FOLDER_NO_DATA;
    if (walk.has_marker)
        *content = FOLDER_HALF_RESTORED;
    return conclude(&walk, listed, error);
}

int restoring_begin(struct files *files, struct error *error)
{
    struct walk walk = {.io.files = files};
    return conclude(&walk, set_marker(&walk.io) == STORE_OK && erase(&walk) == STORE_OK, error);
}

int restoring_end(struct files *files, struct error *error)
{
    struct walk walk = {.io.files = files};
    return conclude(&walk, clear_marker(&walk.io) == STORE_OK, error);
}

int restoring_undo(struct files *files, struct error *error)
{
    struct walk walk = {.io.files = files};
    return conclude(&walk, erase(&walk) == STORE_OK && clear_marker(&walk.io) == STORE_OK, error);
}
