/* Where each segment starts, oldest first: all that the store remembers of them. */
#ifndef BATON_STORAGE_CATALOG_H
#define BATON_STORAGE_CATALOG_H

#include "common/wire/record.h"

struct catalog {
    struct log_point *starts;
    size_t count;
    size_t capacity;
};

/* Makes room for one more. False if out of memory. */
bool catalog_reserve(struct catalog *catalog);
void catalog_add(struct catalog *catalog, struct log_point start);
void catalog_sort(struct catalog *catalog);
void catalog_drop_oldest(struct catalog *catalog, size_t count);
void catalog_free(struct catalog *catalog);

/* The newest segment that starts at or before `position`; else the oldest. */
size_t catalog_find_position(const struct catalog *catalog, uint64_t position);

/* The newest segment with at most `entries` entries before it; else the oldest. */
size_t catalog_find_entries(const struct catalog *catalog, uint64_t entries);

#endif
