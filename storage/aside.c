/* Setting the log's end aside, for an operator to look at or delete. */
#include <inttypes.h>
#include <stdio.h>

#include "storage/internal.h"

#define COPY_BYTES (64 * KIB)

/* What cannot be read is left out: the copy is the operator's last resort, and no more. */
static enum store_result copy_bytes(struct store *store, size_t number, uint64_t from,
                                    const struct file *copy)
{
    struct segment *segment = NULL;
    enum store_result result = reach_segment(store, number, &segment);
    uint8_t bytes[COPY_BYTES];
    for (uint64_t at = from; result == STORE_OK && at < store->tail.position; at += sizeof bytes) {
        size_t length = min_u64(store->tail.position - at, sizeof bytes);
        result = io_read(&store->io, &segment->file, segment_offset(segment, at), bytes, &length);
        if (result == STORE_OK && length > 0)
            result = io_write(&store->io, copy, at - from, slice_of(bytes, length));
    }
    return result == STORE_DAMAGED ? STORE_OK : result;
}

/* Copies from `from` to the tail, all of which lies in that segment. */
static enum store_result copy_end(struct store *store, size_t number, uint64_t from, uint64_t label)
{
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, "old-%" PRIu64 "-%016" PRIx64, label, from);
    struct file copy = {0};
    enum store_result result = io_create(&store->io, &copy, name.text);
    if (result == STORE_OK)
        result = copy_bytes(store, number, from, &copy);
    if (result == STORE_OK)
        result = io_sync(&store->io, &copy);
    io_close(&store->io, &copy);
    if (result == STORE_FULL)
        TRY(io_remove(&store->io, name.text));
    return result == STORE_OK ? io_sync_folder(&store->io) : result;
}

static enum store_result set_aside(struct store *store, uint64_t position, uint64_t label)
{
    position = max_u64(position, store_first(store).position);
    while (store->tail.position > position) {
        size_t number = catalog_find_position(&store->catalog, store->tail.position - 1);
        struct log_point start = store->catalog.starts[number];
        TRY(copy_end(store, number, max_u64(start.position, position), label));
        if (start.position < position)
            break;
        TRY(must(cut_files(store, start)));
    }
    return STORE_OK;
}

enum store_result store_set_aside(struct store *store, uint64_t position, uint64_t label)
{
    TRY(change_begin(store));
    enum store_result result;
    do
        result = set_aside(store, position, label);
    while (made_room(store, &result));
    return change_end(store, result);
}
