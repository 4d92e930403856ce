#include "cli/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SUFFIX ".partial-XXXXXX"

/* Here, since the signal handler needs them. */
static char draft_path[PATH_MAX];
static volatile sig_atomic_t draft_exists;

static void remove_draft(void)
{
    if (draft_exists)
        (void)unlink(draft_path);
    draft_exists = 0;
}

static void remove_and_die(int number)
{
    remove_draft();
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static int make_draft(void)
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
    int fd = mkostemp(draft_path, O_CLOEXEC);
    draft_exists = fd >= 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return fd;
}

int draft_open(struct draft *draft, const char *path, struct error *error)
{
    draft->fd = -1;
    /* A link stays, and its target is replaced. */
    if (realpath(path, draft->path) == NULL)
        (void)snprintf(draft->path, sizeof draft->path, "%s", path);
    if (snprintf(draft_path, sizeof draft_path, "%s" SUFFIX, draft->path) >= PATH_MAX)
        return error_set(error, "the file's path is too long");
    draft->fd = make_draft();
    return draft->fd >= 0 ? 0 : error_system(error, "cannot create a file beside %s", path);
}

int draft_write(struct draft *draft, const void *bytes, size_t length, struct error *error)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = write(draft->fd, (const char *)bytes + done, length - done);
        if (count < 0 && errno != EINTR)
            return error_system(error, "cannot write %s", draft->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int draft_empty(struct draft *draft, struct error *error)
{
    if (ftruncate(draft->fd, 0) != 0 || lseek(draft->fd, 0, SEEK_SET) != 0)
        return error_system(error, "cannot write %s", draft->path);
    return 0;
}

static int sync_parent(const char *path, struct error *error)
{
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* EINVAL: this file system has no need for it. */
    bool synced = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
    if (!synced)
        error_system(error, "%s is whole, but its folder cannot be synced", path);
    if (fd >= 0)
        close(fd);
    return synced ? 0 : -1;
}

int draft_publish(struct draft *draft, struct error *error)
{
    if (fsync(draft->fd) != 0)
        return error_system(error, "cannot sync %s", draft->path);
    if (rename(draft_path, draft->path) != 0)
        return error_system(error, "cannot rename %s to %s", draft_path, draft->path);
    draft_exists = 0;
    return sync_parent(draft->path, error);
}

void draft_close(struct draft *draft)
{
    remove_draft();
    if (draft->fd >= 0)
        close(draft->fd);
    draft->fd = -1;
}
