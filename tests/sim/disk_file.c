#include "tests/sim/disk_file.h"

#include <stdlib.h>

#include "common/base/bounds.h"
#include "common/base/invariant.h"

#define SECTOR_BYTES 512

/* A Weyl sequence, scrambled by multiplying and folding. */
uint64_t disk_random(uint64_t *random, uint64_t bound)
{
    uint64_t value = *random += 0x9e3779b97f4a7c15U;
    for (int round = 0; round < 2; round++)
        value = (value ^ value >> 32) * 0xd6e8feb86659fd93U;
    return (value ^ value >> 32) % bound;
}

static void resize_image(struct disk_image *image, size_t size)
{
    if (size > image->capacity) {
        image->capacity = max_u64(size, 2 * image->capacity);
        uint8_t *bytes = realloc(image->bytes, image->capacity);
        assert(bytes != NULL);
        image->bytes = bytes;
    }
    if (size > image->size)
        memset(image->bytes + image->size, 0, size - image->size);
    image->size = size;
}

void disk_file_free(struct disk_file *file)
{
    free(file->cached.bytes);
    free(file->durable.bytes);
    free(file->dirty.bytes);
}

void disk_file_resize(struct disk_file *file, size_t size)
{
    resize_image(&file->cached, size);
    resize_image(&file->dirty, (size + SECTOR_BYTES - 1) / SECTOR_BYTES);
    file->untruncated = min_u64(file->untruncated, size);
}

void disk_file_write(struct disk_file *file, size_t offset, const uint8_t *bytes, size_t length)
{
    if (length == 0)
        return;
    if (offset + length > file->cached.size)
        disk_file_resize(file, offset + length);
    memcpy(file->cached.bytes + offset, bytes, length);
    size_t first = offset / SECTOR_BYTES;
    memset(file->dirty.bytes + first, 1, (offset + length - 1) / SECTOR_BYTES - first + 1);
}

/* Brings the bytes from `begin` to `end` to the disk, as far as both images reach. */
static void write_back(struct disk_file *file, size_t begin, size_t end)
{
    end = min_u64(end, min_u64(file->cached.size, file->durable.size));
    if (begin < end)
        memcpy(file->durable.bytes + begin, file->cached.bytes + begin, end - begin);
}

static void forget_dirt(struct disk_file *file)
{
    if (file->dirty.size > 0)
        memset(file->dirty.bytes, 0, file->dirty.size);
}

void disk_file_sync(struct disk_file *file)
{
    resize_image(&file->durable, file->untruncated);
    resize_image(&file->durable, file->cached.size);
    file->untruncated = file->durable.size;
    for (size_t sector = 0; sector < file->dirty.size; sector++) {
        if (file->dirty.bytes[sector])
            write_back(file, sector * SECTOR_BYTES, (sector + 1) * SECTOR_BYTES);
    }
    forget_dirt(file);
}

void disk_file_fail_sync(struct disk_file *file, uint64_t *random)
{
    if (disk_random(random, 2) == 0) {
        forget_dirt(file);
        return;
    }
    for (size_t sector = 0; sector < file->dirty.size; sector++) {
        if (file->dirty.bytes[sector])
            file->dirty.bytes[sector] = (uint8_t)disk_random(random, 2);
    }
    disk_file_sync(file);
}

static void tear_sector(struct disk_file *file, size_t begin, uint64_t *random)
{
    size_t end = begin + SECTOR_BYTES;
    /* Half of the tears fall early in the sector, where small values lie. */
    size_t split = begin + disk_random(random, disk_random(random, 2) ? SECTOR_BYTES : 64);
    switch (disk_random(random, 3)) {
    case 0:
        write_back(file, begin, split);
        break;
    case 1:
        write_back(file, split, end);
        break;
    default:
        for (size_t word = begin; word < end; word += sizeof(uint64_t)) {
            if (disk_random(random, 2))
                write_back(file, word, word + sizeof(uint64_t));
        }
    }
}

static void settle_size(struct disk_file *file, uint64_t *random)
{
    if (disk_random(random, 2))
        resize_image(&file->durable, file->untruncated);
    if (file->cached.size <= file->durable.size)
        return;
    size_t growth = file->cached.size - file->durable.size;
    size_t choices[] = {0, disk_random(random, growth), growth, growth};
    resize_image(&file->durable, file->durable.size + choices[disk_random(random, 4)]);
}

void disk_file_lose_power(struct disk_file *file, uint64_t *random)
{
    settle_size(file, random);
    /* Varied by file, or a long write would hardly ever survive whole, or vanish whole. */
    uint64_t kept_quarters = disk_random(random, 5);
    bool tears = disk_random(random, 2);
    for (size_t sector = 0; sector < file->dirty.size; sector++) {
        if (!file->dirty.bytes[sector])
            continue;
        if (disk_random(random, 4) < kept_quarters)
            write_back(file, sector * SECTOR_BYTES, (sector + 1) * SECTOR_BYTES);
        else if (tears && disk_random(random, 4) != 0)
            tear_sector(file, sector * SECTOR_BYTES, random);
    }
    disk_file_resize(file, file->durable.size);
    if (file->durable.size > 0)
        memcpy(file->cached.bytes, file->durable.bytes, file->durable.size);
    file->untruncated = file->durable.size;
    forget_dirt(file);
}
