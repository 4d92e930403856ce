/*
 * `struct files` in the store's terms: each failure becomes a store_result and a message.
 *
 * A lack of space is STORE_FULL, a missing file or a failed read is STORE_DAMAGED, and all else,
 * including any failed sync, is STORE_FAILED.
 */
#ifndef BATON_STORAGE_IO_H
#define BATON_STORAGE_IO_H

#include "storage/files.h"
#include "storage/format.h"

/* Returns from the calling function unless `call` gives STORE_OK. */
#define TRY(call)                          \
    do {                                   \
        enum store_result tried_ = (call); \
        if (tried_ != STORE_OK)            \
            return tried_;                 \
    } while (0)

struct io {
    struct files *files;
    struct error error;
};

/* All zeros is a closed file. */
struct file {
    bool is_open;
    int handle;
    struct file_name name;
};

/* These two first close whatever `file` held. */
enum store_result io_open(struct io *io, struct file *file, const char *name);
enum store_result io_create(struct io *io, struct file *file, const char *name);
void io_close(struct io *io, struct file *file);

enum store_result io_size(struct io *io, const struct file *file, uint64_t *size);
/* `*length` is the count wanted, and becomes the count read. */
enum store_result io_read(struct io *io, const struct file *file, uint64_t offset, void *buffer,
                          size_t *length);
enum store_result io_write(struct io *io, const struct file *file, uint64_t offset,
                           struct slice bytes);
enum store_result io_truncate(struct io *io, const struct file *file, uint64_t size);
enum store_result io_allocate(struct io *io, const struct file *file, uint64_t size);
enum store_result io_sync(struct io *io, const struct file *file);

enum store_result io_rename(struct io *io, const char *from, const char *to);
/* A file that is already gone is no failure. */
enum store_result io_remove(struct io *io, const char *name);
enum store_result io_list(struct io *io, files_visitor *visit, void *context);
enum store_result io_sync_folder(struct io *io);

/* Removes each file that matches, until one cannot be. */
typedef bool io_filter(const void *context, const char *name);
enum store_result io_remove_all(struct io *io, io_filter *matches, const void *context);

/* STORE_FAILED if an intact envelope read from `file` is of a newer format. */
enum store_result io_check_version(struct io *io, const struct file *file,
                                   const struct envelope *envelope);

static inline enum store_result io_out_of_memory(struct io *io)
{
    error_set(&io->error, "out of memory for the data folder %s", io->files->folder);
    return STORE_FAILED;
}

/* For a step that leaves no way back, where even a lack of space is final. */
static inline enum store_result must(enum store_result result)
{
    return result == STORE_OK ? STORE_OK : STORE_FAILED;
}

#endif
