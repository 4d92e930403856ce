/* The room on the data folder's file system. A thread measures it, since a disk can hang. */
#ifndef BATON_PORTS_HTTP_DISK_SPACE_H
#define BATON_PORTS_HTTP_DISK_SPACE_H

#include <stdbool.h>
#include <stdint.h>

struct disk_space {
    uint64_t size_bytes;
    uint64_t free_bytes; /* for a user other than root */
};

/*
 * False unless the file system has lately answered. A process has one folder, and one thread that
 * asks. Only its first call waits, briefly, and starts the measuring, which no exit waits for.
 */
bool disk_space_read(const char *folder, struct disk_space *space);

#endif
