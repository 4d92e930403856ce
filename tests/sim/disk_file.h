/* The contents of one simulated file: what the cache shows, and what a power loss would leave. */
#ifndef BATON_TESTS_SIM_DISK_FILE_H
#define BATON_TESTS_SIM_DISK_FILE_H

#include <stdbool.h>

#include "common/base/ring.h"

struct disk_image {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
};

/* All zeros is an empty file. */
struct disk_file {
    struct disk_image cached;
    struct disk_image durable;
    struct disk_image dirty; /* a flag for each cached sector */
    size_t untruncated;      /* durable bytes that no unsynced truncation has dropped */
};

/* A number below `bound`, from the generator whose state is `*random`. */
uint64_t disk_random(uint64_t *random, uint64_t bound);

void disk_file_free(struct disk_file *file);
void disk_file_resize(struct disk_file *file, size_t size);
void disk_file_write(struct disk_file *file, size_t offset, const uint8_t *bytes, size_t length);
void disk_file_sync(struct disk_file *file);
void disk_file_fail_sync(struct disk_file *file, uint64_t *random);
void disk_file_lose_power(struct disk_file *file, uint64_t *random);

#endif
