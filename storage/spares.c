/*
 * Trimmed segments that are kept to become new ones. A spare's blocks are already allocated, which
 * makes it faster to fill. Its old records lie before the log's first point, so their checksums
 * cannot chain from any point to come.
 */
#include "storage/internal.h"

void store_expect_trims(struct store *store, bool steadily)
{
    store->trims_steadily = steadily;
}

enum store_result retire_segment(struct store *store, const char *name)
{
    if (store->spares < (store->trims_steadily ? MAX_SPARES : 1)) {
        enum store_result result = io_rename(&store->io, name, spare_name(store->spares).text);
        store->spares += result == STORE_OK;
        if (result == STORE_OK || result == STORE_FAILED)
            return result;
    }
    return io_remove(&store->io, name);
}

enum store_result obtain_segment(struct store *store, struct segment *next, const char *name)
{
    if (store->spares > 0) {
        enum store_result result = io_rename(&store->io, spare_name(store->spares - 1).text, name);
        store->spares -= result != STORE_FULL;
        if (result == STORE_OK)
            return segment_open(&store->io, next, store->lineage, store->tail);
        if (result != STORE_DAMAGED)
            return result;
    }
    return segment_create(&store->io, next, store->lineage, store->tail);
}

bool made_room(struct store *store, enum store_result *result)
{
    if (*result != STORE_FULL || store->spares == 0)
        return false;
    *result = io_remove(&store->io, spare_name(--store->spares).text);
    return *result == STORE_OK;
}

enum store_result remove_spares(struct store *store)
{
    store->spares = 0;
    for (unsigned number = 0; number < MAX_SPARES; number++)
        TRY(io_remove(&store->io, spare_name(number).text));
    return STORE_OK;
}
