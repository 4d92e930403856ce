#include "storage/restoring.h"

#include "storage/io.h"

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
    enum folder_content *content = context;
    if (strcmp(name, RESTORING_NAME) == 0)
        *content = FOLDER_HALF_RESTORED;
    else if (*content == FOLDER_NO_DATA && is_data(name))
        *content = FOLDER_HAS_DATA;
    return true;
}

static bool is_ours(const void *unused, const char *name)
{
    (void)unused;
    return is_data(name) || strcmp(name, DRAFT_NAME) == 0 || is_spare_name(name);
}

static enum store_result erase(struct io *io)
{
    TRY(io_remove_all(io, is_ours, NULL));
    return io_sync_folder(io);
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

static int conclude(const struct io *io, bool done, struct error *error)
{
    return done ? 0 : error_set(error, "%s", io->error.text);
}

int restoring_survey(struct files *files, enum folder_content *content, struct error *error)
{
    struct io io = {.files = files};
    *content = FOLDER_NO_DATA;
    return conclude(&io, io_list(&io, note_file, content) == STORE_OK, error);
}

int restoring_begin(struct files *files, struct error *error)
{
    struct io io = {.files = files};
    return conclude(&io, set_marker(&io) == STORE_OK && erase(&io) == STORE_OK, error);
}

int restoring_end(struct files *files, struct error *error)
{
    struct io io = {.files = files};
    return conclude(&io, clear_marker(&io) == STORE_OK, error);
}

int restoring_undo(struct files *files, struct error *error)
{
    struct io io = {.files = files};
    return conclude(&io, erase(&io) == STORE_OK && clear_marker(&io) == STORE_OK, error);
}
