#include "cli/failover/plot_file.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/draft.h"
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

/* For what cannot be replaced, such as a pipe. */
static int write_in_place(const char *path, const char *text, size_t length, struct error *error)
{
    FILE *file = fopen(path, "we");
    bool written = file != NULL && fwrite(text, 1, length, file) == length;
    if (file != NULL && fclose(file) != 0)
        written = false;
    return written ? 0 : error_system(error, "cannot write %s", path);
}

static mode_t mode_of_new_files(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

static int put(const char *path, const char *text, size_t length, struct error *error)
{
    struct stat found;
    bool exists = stat(path, &found) == 0;
    if (exists && (!S_ISREG(found.st_mode) || !may_create_beside(path)))
        return write_in_place(path, text, length, error);
    struct draft draft;
    int result = -1;
    if (draft_open(&draft, path, error) == 0 && draft_write(&draft, text, length, error) == 0) {
        (void)fchmod(draft.fd, exists ? found.st_mode & ACCESSPERMS : mode_of_new_files());
        result = draft_publish(&draft, error);
    }
    draft_close(&draft);
    return result;
}

int plot_file_save(const char *path, const struct results *results, struct error *error)
{
    char *text = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&text, &length);
    if (memory == NULL)
        return error_system(error, "cannot draw the plot");
    plot_draw(memory, results);
    bool whole = !ferror(memory);
    int result = fclose(memory) == 0 && whole ? put(path, text, length, error)
                                              : error_system(error, "cannot draw the plot");
    free(text);
    return result;
}
