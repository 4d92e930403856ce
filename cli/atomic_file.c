#include "cli/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "storage/folder.h"

#define SUFFIX ".partial-XXXXXX"

/* Here, since the signal handler needs them. */
static char temporary_path[PATH_MAX];
static volatile sig_atomic_t temporary_exists;

static void remove_temporary(void)
{
    if (temporary_exists)
        (void)unlink(temporary_path);
    temporary_exists = 0;
}

static void remove_and_die(int number)
{
    remove_temporary();
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static int make_temporary(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    sigset_t blocked;
    sigset_t before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        sigaddset(&blocked, endings[i]);
        /* As under nohup. */
        if (signal(endings[i], remove_and_die) == SIG_IGN)
            (void)signal(endings[i], SIG_IGN);
    }
    (void)signal(SIGXFSZ, SIG_IGN);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int fd = mkostemp(temporary_path, O_CLOEXEC);
    temporary_exists = fd >= 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return fd;
}

int atomic_file_open(struct atomic_file *file, const char *path, struct error *error)
{
    file->fd = -1;
    /* A link stays, and its target is replaced. */
    if (realpath(path, file->path) == NULL)
        (void)snprintf(file->path, sizeof file->path, "%s", path);
    if (snprintf(temporary_path, sizeof temporary_path, "%s" SUFFIX, file->path) >= PATH_MAX)
        return error_set(error, "the file's path is too long");
    file->fd = make_temporary();
    return file->fd >= 0 ? 0 : error_system(error, "cannot create a file beside %s", path);
}

int atomic_file_write(struct atomic_file *file, const void *bytes, size_t length,
                      struct error *error)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = write(file->fd, (const char *)bytes + done, length - done);
        if (count < 0 && errno != EINTR)
            return error_system(error, "cannot write %s", file->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int atomic_file_truncate(struct atomic_file *file, struct error *error)
{
    if (ftruncate(file->fd, 0) != 0 || lseek(file->fd, 0, SEEK_SET) != 0)
        return error_system(error, "cannot write %s", file->path);
    return 0;
}

static int sync_parent(const char *path, struct error *error)
{
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    if (folder_sync(dirname(copy), error) == 0)
        return 0;
    return error_system(error, "%s is whole, but its folder cannot be synced", path);
}

int atomic_file_commit(struct atomic_file *file, struct error *error)
{
    if (fsync(file->fd) != 0)
        return error_system(error, "cannot sync %s", file->path);
    if (rename(temporary_path, file->path) != 0)
        return error_system(error, "cannot rename %s to %s", temporary_path, file->path);
    temporary_exists = 0;
    return sync_parent(file->path, error);
}

void atomic_file_close(struct atomic_file *file)
{
    remove_temporary();
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}
