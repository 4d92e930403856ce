/*
 * One flat folder of files: all that the store needs from the outside world.
 *
 * Calls block, and return a negated errno on failure. A file's bytes and size are durable only
 * after sync(); its name, or the lack of one, only after sync_folder().
 */
#ifndef BATON_STORAGE_FILES_H
#define BATON_STORAGE_FILES_H

#include <stdbool.h>
#include <stdint.h>

#include "common/base/ring.h"

/* Is shown one name. It may remove that file. Returning false ends the listing. */
typedef bool files_visitor(void *context, const char *name);

struct files {
    const char *folder; /* for messages */

    /* Both give a handle for reading and writing. create() empties a file that exists. */
    int (*open)(struct files *files, const char *name);
    int (*create)(struct files *files, const char *name);
    void (*close)(struct files *files, int handle);

    int64_t (*size)(struct files *files, int handle);
    /* Gives the count read, which is short only at the file's end. */
    int64_t (*read)(struct files *files, int handle, uint64_t offset, void *buffer, size_t length);
    /* A write that fails may have written any part. */
    int (*write)(struct files *files, int handle, uint64_t offset, struct slice bytes);
    int (*truncate)(struct files *files, int handle, uint64_t size);
    /* Grows the file to `size` with zeros that can be overwritten even on a full disk. */
    int (*allocate)(struct files *files, int handle, uint64_t size);
    /* After a failure, reads may show bytes that no later sync will bring to the disk. */
    int (*sync)(struct files *files, int handle);

    /* Atomic, and replaces any file named `to`. */
    int (*rename)(struct files *files, const char *from, const char *to);
    int (*remove)(struct files *files, const char *name);
    int (*list)(struct files *files, files_visitor *visit, void *context);
    int (*sync_folder)(struct files *files);
};

#endif
