/*
 * Trimmed segments that are kept to become new ones. A spare's blocks are already allocated, which
 * makes it faster to fill. Its old records lie before the log's first point, so their checksums
 * cannot chain from any point to come.
 *
 * The reserve is a file of zeros that becomes a segment when it is needed. Deleting it would not
 * do, since another program on the same disk could take the room.
 */
#include "storage/internal.h"

#define HISTORY_HEADROOM_BYTES (16 * KIB)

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

enum store_result remove_spares(struct store *store)
{
    store->spares = 0;
    for (unsigned number = 0; number < MAX_SPARES; number++)
        TRY(io_remove(&store->io, spare_name(number).text));
    return STORE_OK;
}

static enum store_result fit_reserve(struct store *store, uint64_t bytes)
{
    struct file file = {0};
    uint64_t size = 0;
    enum store_result result = io_open(&store->io, &file, RESERVE_NAME);
    if (result == STORE_DAMAGED)
        result = io_create(&store->io, &file, RESERVE_NAME);
    if (result == STORE_OK)
        result = io_size(&store->io, &file, &size);
    if (result == STORE_OK && size != bytes)
        result = size > bytes ? io_truncate(&store->io, &file, bytes)
                              : io_allocate(&store->io, &file, bytes);
    io_close(&store->io, &file);
    if (result == STORE_FULL)
        TRY(io_remove(&store->io, RESERVE_NAME));
    return result;
}

enum store_result store_reserve(struct store *store, uint64_t bytes)
{
    TRY(change_begin(store));
    enum store_result result = bytes == 0 ? io_remove(&store->io, RESERVE_NAME)
                                          : fit_reserve(store, SEGMENT_HEADER_BYTES + bytes);
    store->has_reserve = bytes != 0 && result == STORE_OK;
    return change_end(store, result);
}

enum store_result store_shrink_reserve(struct store *store, uint64_t bytes)
{
    return store->has_reserve ? store_reserve(store, bytes) : STORE_OK;
}

enum store_result store_reserve_history(struct store *store, size_t length)
{
    TRY(change_begin(store));
    if (!has_log(store))
        return STORE_OK;
    enum store_result result;
    do
        result = mirrored_make_room(&store->io, &store->history, length + HISTORY_HEADROOM_BYTES);
    while (made_room(store, &result));
    return change_end(store, result);
}
