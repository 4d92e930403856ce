#include "storage/io.h"

#include <errno.h>
#include <stdio.h>

static enum store_result outcome(struct io *io, int64_t code, const char *verb, const char *name)
{
    if (code >= 0)
        return STORE_OK;
    errno = (int)-code;
    error_system(&io->error, "cannot %s %s/%s", verb, io->files->folder, name);
    /* Descriptors, like space, run out without harming anything, and come back. */
    bool is_shortage = code == -ENOSPC || code == -EDQUOT || code == -EMFILE || code == -ENFILE;
    return is_shortage ? STORE_FULL : STORE_FAILED;
}

static void hold(struct file *file, int handle, const char *name)
{
    file->is_open = handle >= 0;
    file->handle = handle;
    (void)snprintf(file->name.text, sizeof file->name.text, "%s", name);
}

enum store_result io_open(struct io *io, struct file *file, const char *name)
{
    io_close(io, file);
    hold(file, io->files->open(io->files, name), name);
    enum store_result result = outcome(io, file->handle, "open", name);
    return file->handle == -ENOENT ? STORE_DAMAGED : result;
}

enum store_result io_create(struct io *io, struct file *file, const char *name)
{
    io_close(io, file);
    hold(file, io->files->create(io->files, name), name);
    return outcome(io, file->handle, "create", name);
}

void io_close(struct io *io, struct file *file)
{
    if (file->is_open)
        io->files->close(io->files, file->handle);
    file->is_open = false;
}

enum store_result io_size(struct io *io, const struct file *file, uint64_t *size)
{
    int64_t code = io->files->size(io->files, file->handle);
    *size = code < 0 ? 0 : (uint64_t)code;
    return must(outcome(io, code, "measure", file->name.text));
}

enum store_result io_read(struct io *io, const struct file *file, uint64_t offset, void *buffer,
                          size_t *length)
{
    int64_t code = io->files->read(io->files, file->handle, offset, buffer, *length);
    *length = code < 0 ? 0 : (size_t)code;
    return outcome(io, code, "read", file->name.text) == STORE_OK ? STORE_OK : STORE_DAMAGED;
}

enum store_result io_write(struct io *io, const struct file *file, uint64_t offset,
                           struct slice bytes)
{
    int code = io->files->write(io->files, file->handle, offset, bytes);
    return outcome(io, code, "write", file->name.text);
}

enum store_result io_truncate(struct io *io, const struct file *file, uint64_t size)
{
    int code = io->files->truncate(io->files, file->handle, size);
    return must(outcome(io, code, "truncate", file->name.text));
}

enum store_result io_allocate(struct io *io, const struct file *file, uint64_t size)
{
    int code = io->files->allocate(io->files, file->handle, size);
    return outcome(io, code, "reserve space for", file->name.text);
}

enum store_result io_sync(struct io *io, const struct file *file)
{
    return must(outcome(io, io->files->sync(io->files, file->handle), "sync", file->name.text));
}

enum store_result io_rename(struct io *io, const char *from, const char *to)
{
    int code = io->files->rename(io->files, from, to);
    enum store_result result = outcome(io, code, "rename", from);
    return code == -ENOENT ? STORE_DAMAGED : result;
}

enum store_result io_remove(struct io *io, const char *name)
{
    int code = io->files->remove(io->files, name);
    return code == -ENOENT ? STORE_OK : must(outcome(io, code, "remove", name));
}

enum store_result io_list(struct io *io, files_visitor *visit, void *context)
{
    return must(outcome(io, io->files->list(io->files, visit, context), "list", ""));
}

struct sweep {
    struct io *io;
    io_filter *matches;
    const void *context;
    enum store_result result;
};

static bool remove_if_matching(void *context, const char *name)
{
    struct sweep *sweep = context;
    if (sweep->matches(sweep->context, name))
        sweep->result = io_remove(sweep->io, name);
    return sweep->result == STORE_OK;
}

enum store_result io_remove_all(struct io *io, io_filter *matches, const void *context)
{
    struct sweep sweep = {io, matches, context, STORE_OK};
    TRY(io_list(io, remove_if_matching, &sweep));
    return sweep.result;
}

enum store_result io_sync_folder(struct io *io)
{
    return must(outcome(io, io->files->sync_folder(io->files), "sync", ""));
}

enum store_result io_check_version(struct io *io, const struct file *file,
                                   const struct envelope *envelope)
{
    if (envelope->version <= FORMAT_VERSION)
        return STORE_OK;
    error_set(&io->error,
              "%s/%s is in format %u, and this Baton reads only up to format %d: run a newer Baton",
              io->files->folder, file->name.text, envelope->version, FORMAT_VERSION);
    return STORE_FAILED;
}
