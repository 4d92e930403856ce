/* `struct files` on a real folder. */
#ifndef BATON_STORAGE_POSIX_FILES_H
#define BATON_STORAGE_POSIX_FILES_H

#include "common/base/bounds.h"
#include "common/base/error.h"
#include "storage/files.h"

/* A thread at leisure writes so much at a time. New pages can take 10 µs each. */
#define LEISURELY_WRITE_BYTES (16 * KIB)

/* The folder must exist. Files made in it are private to the user. Gives NULL on failure. */
struct files *posix_files_open(const char *folder, struct error *error);

/* Close the store first. Accepts NULL. */
void posix_files_close(struct files *files);

#endif
