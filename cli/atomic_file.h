/* A file that is written under a temporary name, and gets its real one only when it is whole. */
#ifndef BATON_CLI_ATOMIC_FILE_H
#define BATON_CLI_ATOMIC_FILE_H

#include <limits.h>
#include <stddef.h>

#include "common/base/error.h"

struct atomic_file {
    char path[PATH_MAX];
    int fd;
};

/* One at a time. SIGINT, SIGTERM and SIGHUP remove the temporary file. */
int atomic_file_open(struct atomic_file *file, const char *path, struct error *error);
int atomic_file_write(struct atomic_file *file, const void *bytes, size_t length,
                      struct error *error);
int atomic_file_truncate(struct atomic_file *file, struct error *error);

/* Durably gives it its name. */
int atomic_file_commit(struct atomic_file *file, struct error *error);

/* Removes it, unless it was committed. */
void atomic_file_close(struct atomic_file *file);

#endif
