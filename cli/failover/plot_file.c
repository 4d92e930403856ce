#include "cli/failover/plot_file.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/atomic_file.h"
#include "cli/failover/plot.h"

static bool may_create_beside(const char *path)
{
    char copy[PATH_MAX];
    if (realpath(path, copy) == NULL)
        (void)snprintf(copy, sizeof copy, "%s", path);
    return access(dirname(copy), W_OK | X_OK) == 0;
}

int plot_file_check(const char *path, struct error *error)
{
    struct stat found;
    bool writable;
    if (stat(path, &found) != 0) {
        writable = errno == ENOENT && path[0] != '\0' && may_create_beside(path);
    } else {
        errno = EISDIR;
        writable = !S_ISDIR(found.st_mode) && access(path, W_OK) == 0;
    }
    return writable ? 0 : error_system(error, "cannot write %s", path);
}

/* Closes `stream`, which is NULL if it could not be opened. */
static int draw(FILE *stream, const char *path, const struct results *results, struct error *error)
{
    if (stream == NULL)
        return error_system(error, "cannot write %s", path);
    plot_draw(stream, results);
    bool whole = !ferror(stream);
    return fclose(stream) == 0 && whole ? 0 : error_system(error, "cannot write %s", path);
}

static mode_t mode_of_new_files(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

int plot_file_save(const char *path, const struct results *results, struct error *error)
{
    struct stat found;
    bool exists = stat(path, &found) == 0;
    /* What cannot be replaced, such as a pipe, is written in place. */
    if (exists && (!S_ISREG(found.st_mode) || !may_create_beside(path)))
        return draw(fopen(path, "we"), path, results, error);
    struct atomic_file file;
    int result = -1;
    if (atomic_file_open(&file, path, error) == 0 &&
        draw(fdopen(dup(file.fd), "w"), file.path, results, error) == 0) {
        (void)fchmod(file.fd, exists ? found.st_mode & ACCESSPERMS : mode_of_new_files());
        result = atomic_file_commit(&file, error);
    }
    atomic_file_close(&file);
    return result;
}
