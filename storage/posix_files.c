#include "storage/posix_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/base/thread.h"

_Static_assert(sizeof(off_t) == sizeof(uint64_t), "file offsets must have 64 bits");

struct posix_files {
    struct files files; /* first, so that one pointer is both */
    int descriptor;
    char path[];
};

static int folder_of(const struct files *files)
{
    return ((const struct posix_files *)files)->descriptor;
}

static int or_errno(long result)
{
    return result < 0 ? -errno : (int)result;
}

static int open_in_folder(struct files *files, const char *name, int flags)
{
    flags |= O_CLOEXEC;
    return or_errno(TEMP_FAILURE_RETRY(openat(folder_of(files), name, flags, S_IRUSR | S_IWUSR)));
}

static int open_file(struct files *files, const char *name)
{
    return open_in_folder(files, name, O_RDWR);
}

static int create_file(struct files *files, const char *name)
{
    return open_in_folder(files, name, O_RDWR | O_CREAT | O_TRUNC);
}

static void close_file(struct files *files, int handle)
{
    (void)files;
    close(handle);
}

/* Not fstat(): asking for a file's times makes newer kernels journal them at the next write. */
static int64_t file_size(struct files *files, int handle)
{
    (void)files;
    off_t size = lseek(handle, 0, SEEK_END);
    return size < 0 ? -errno : size;
}

static int64_t read_file(struct files *files, int handle, uint64_t offset, void *buffer,
                         size_t length)
{
    (void)files;
    size_t done = 0;
    while (done < length) {
        ssize_t count = pread(handle, (char *)buffer + done, length - done, (off_t)(offset + done));
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return (int64_t)done;
}

static int write_file(struct files *files, int handle, uint64_t offset, struct slice bytes)
{
    (void)files;
    for (size_t done = 0, length = slice_length(bytes); done < length;) {
        if (done > 0 && thread_is_at_leisure())
            thread_give_way();
        size_t most = thread_is_at_leisure() ? LEISURELY_WRITE_BYTES : length;
        struct slice piece = slice_part(bytes, done, min_u64(length - done, most));
        struct iovec parts[2] = {{(void *)piece.part[0], piece.length[0]},
                                 {(void *)piece.part[1], piece.length[1]}};
        ssize_t count = TEMP_FAILURE_RETRY(pwritev(handle, parts, 2, (off_t)(offset + done)));
        if (count <= 0)
            return count < 0 ? -errno : -EIO;
        done += (size_t)count;
    }
    return 0;
}

static int truncate_file(struct files *files, int handle, uint64_t size)
{
    (void)files;
    return or_errno(TEMP_FAILURE_RETRY(ftruncate(handle, (off_t)size)));
}

static int allocate_file(struct files *files, int handle, uint64_t size)
{
    (void)files;
    int code = EINTR;
    while (code == EINTR)
        code = posix_fallocate(handle, 0, (off_t)size);
    return -code;
}

static int sync_file(struct files *files, int handle)
{
    (void)files;
    return or_errno(fdatasync(handle));
}

static int rename_file(struct files *files, const char *from, const char *to)
{
    return or_errno(renameat(folder_of(files), from, folder_of(files), to));
}

static int remove_file(struct files *files, const char *name)
{
    return or_errno(unlinkat(folder_of(files), name, 0));
}

static int visit_entries(DIR *listing, files_visitor *visit, void *context)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (entry == NULL)
            return -errno;
        bool is_dots = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
        if (!is_dots && !visit(context, entry->d_name))
            return 0;
    }
}

static int list_files(struct files *files, files_visitor *visit, void *context)
{
    int descriptor = open_in_folder(files, ".", O_RDONLY | O_DIRECTORY);
    if (descriptor < 0)
        return descriptor;
    DIR *listing = fdopendir(descriptor);
    if (listing == NULL) {
        int code = -errno;
        close(descriptor);
        return code;
    }
    int code = visit_entries(listing, visit, context);
    closedir(listing);
    return code;
}

static int sync_folder(struct files *files)
{
    return or_errno(fsync(folder_of(files)));
}

struct files *posix_files_open(const char *folder, struct error *error)
{
    size_t path_bytes = strlen(folder) + 1;
    struct posix_files *posix = malloc(sizeof *posix + path_bytes);
    if (posix != NULL)
        posix->descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (posix == NULL || posix->descriptor < 0) {
        error_system(error, "cannot open the data folder %s", folder);
        free(posix);
        return NULL;
    }
    memcpy(posix->path, folder, path_bytes);
    posix->files = (struct files){
        .folder = posix->path,
        .open = open_file,
        .create = create_file,
        .close = close_file,
        .size = file_size,
        .read = read_file,
        .write = write_file,
        .truncate = truncate_file,
        .allocate = allocate_file,
        .sync = sync_file,
        .rename = rename_file,
        .remove = remove_file,
        .list = list_files,
        .sync_folder = sync_folder,
    };
    return &posix->files;
}

void posix_files_close(struct files *files)
{
    if (files == NULL)
        return;
    close(folder_of(files));
    free(files);
}
