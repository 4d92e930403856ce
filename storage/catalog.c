#include "storage/catalog.h"

#include <stdlib.h>

#include "common/base/invariant.h"

bool catalog_reserve(struct catalog *catalog)
{
    if (catalog->count < catalog->capacity)
        return true;
    size_t capacity = max_u64(16, 2 * catalog->capacity);
    struct log_point *starts = reallocarray(catalog->starts, capacity, sizeof *starts);
    if (starts == NULL)
        return false;
    catalog->starts = starts;
    catalog->capacity = capacity;
    return true;
}

void catalog_add(struct catalog *catalog, struct log_point start)
{
    assert(catalog->count < catalog->capacity);
    catalog->starts[catalog->count++] = start;
}

static int compare_positions(const void *left, const void *right)
{
    const struct log_point *a = left;
    const struct log_point *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

void catalog_sort(struct catalog *catalog)
{
    qsort(catalog->starts, catalog->count, sizeof *catalog->starts, compare_positions);
}

void catalog_drop_oldest(struct catalog *catalog, size_t count)
{
    catalog->count -= count;
    memmove(catalog->starts, catalog->starts + count, catalog->count * sizeof *catalog->starts);
}

void catalog_free(struct catalog *catalog)
{
    free(catalog->starts);
    *catalog = (struct catalog){0};
}

static size_t newest_within(const struct catalog *catalog, uint64_t position, uint64_t entries)
{
    size_t low = 0;
    size_t high = catalog->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        const struct log_point *start = &catalog->starts[middle];
        if (start->position <= position && start->index <= entries)
            low = middle;
        else
            high = middle;
    }
    return low;
}

size_t catalog_find_position(const struct catalog *catalog, uint64_t position)
{
    return newest_within(catalog, position, UINT64_MAX);
}

size_t catalog_find_entries(const struct catalog *catalog, uint64_t entries)
{
    return newest_within(catalog, UINT64_MAX, entries);
}
