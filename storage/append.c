/* Growing the log: appends, syncs and new segments. */
#include "common/base/invariant.h"
#include "storage/internal.h"

#define SMALL_BATCH_BYTES (32 * KIB)
#define ZEROED_AHEAD_BYTES (512 * KIB)

static enum store_result sync_newest(struct store *store)
{
    TRY(io_sync(&store->io, &store->newest.file));
    store->unsynced_bytes = 0;
    return STORE_OK;
}

/* The mark is carried over unchanged: only store_sync() knows that the history covers more. */
static enum store_result prepare_next(struct store *store, struct segment *next, const char *name,
                                      uint64_t *file_bytes)
{
    TRY(obtain_segment(store, next, name));
    next->commit = store->newest.commit;
    TRY(segment_write_header(&store->io, next, store->mark));
    TRY(io_size(&store->io, &next->file, file_bytes));
    TRY(io_sync(&store->io, &next->file));
    /* Also makes final the removal of cut segments, before the manifest reaches past them. */
    TRY(io_sync_folder(&store->io));
    return save_manifest(store, store->lineage, store_first(store), store->tail);
}

static enum store_result begin_segment(struct store *store)
{
    if (!catalog_reserve(&store->catalog))
        return io_out_of_memory(&store->io);
    if (store->unsynced_bytes > 0)
        TRY(sync_newest(store));

    struct file_name name = segment_name(store->lineage, store->tail);
    struct segment next = {0};
    uint64_t file_bytes = 0;
    enum store_result result = prepare_next(store, &next, name.text, &file_bytes);
    if (result != STORE_OK) {
        io_close(&store->io, &next.file);
        if (result == STORE_FULL)
            TRY(io_remove(&store->io, name.text));
        return result;
    }
    io_close(&store->io, &store->older.file);
    store->older = store->newest;
    store->newest = next;
    store->newest_file_bytes = file_bytes;
    catalog_add(&store->catalog, next.start);
    return STORE_OK;
}

static enum store_result append(struct store *store, struct slice records, struct log_point end)
{
    if (store->tail.position - store->newest.start.position >= store->segment_bytes)
        TRY(begin_segment(store));

    uint64_t offset = segment_offset(&store->newest, store->tail.position);
    enum store_result result = io_write(&store->io, &store->newest.file, offset, records);
    /* Some of the records may have fitted, and a restart must not find them. */
    if (result == STORE_FULL)
        TRY(must(cut_files(store, store->tail)));
    TRY(result);

    store->tail = end;
    store->unsynced_bytes += slice_length(records);
    store->newest_file_bytes = max_u64(store->newest_file_bytes, offset + slice_length(records));
    return STORE_OK;
}

enum store_result store_append(struct store *store, struct slice records, struct log_point end)
{
    TRY(change_begin(store));
    assert(has_log(store));
    assert(end.position == store->tail.position + slice_length(records));
    if (slice_length(records) == 0)
        return STORE_OK;
    enum store_result result;
    do
        result = append(store, records, end);
    while (made_room(store, &result));
    return change_end(store, result);
}

/* A newest segment that is still empty is replaced, so the reserve has its header beforehand. */
static enum store_result begin_segment_in_reserve(struct store *store)
{
    struct io *io = &store->io;
    struct file_name name = segment_name(store->lineage, store->tail);
    struct segment next = {
        .lineage = store->lineage, .start = store->tail, .commit = store->newest.commit};
    bool replaces = store->newest.start.position == store->tail.position;
    if (!catalog_reserve(&store->catalog))
        return io_out_of_memory(io);
    TRY(sync_newest(store));
    store->has_reserve = false;
    enum store_result result = io_open(io, &next.file, RESERVE_NAME);
    if (result == STORE_OK)
        result = segment_write_header(io, &next, store->mark);
    if (result == STORE_OK)
        result = io_size(io, &next.file, &store->newest_file_bytes);
    if (result == STORE_OK)
        result = io_sync(io, &next.file);
    if (result == STORE_OK)
        result = io_rename(io, RESERVE_NAME, name.text);
    io_close(io, &store->newest.file);
    store->newest = next;
    store->newest.file.name = name;
    TRY(must(result));
    TRY(io_sync_folder(io));
    if (replaces)
        return STORE_OK;
    catalog_add(&store->catalog, next.start);
    return must(save_manifest(store, store->lineage, store_first(store), store->tail));
}

enum store_result store_append_reserved(struct store *store, struct slice records,
                                        struct log_point end)
{
    enum store_result result = store_append(store, records, end);
    if (result != STORE_FULL || !store->has_reserve)
        return result;
    TRY(change_end(store, begin_segment_in_reserve(store)));
    return store_append(store, records, end);
}

/*
 * Syncing a file that has grown also commits the file system's journal, which costs more than a
 * small batch itself. So grow it seldom, by many zeros. Large batches would only be written twice.
 * They go block by block, since the cache would take a larger write as one unit, slower to sync.
 */
static enum store_result write_zeros_ahead(struct store *store)
{
    static uint8_t zeros[DISK_BLOCK_BYTES]; /* not const, which would put it in the executable */
    uint64_t ahead = min_u64(ZEROED_AHEAD_BYTES, store->segment_bytes / 8);
    uint64_t offset = segment_offset(&store->newest, store->tail.position);
    if (offset < store->newest_file_bytes || store->unsynced_bytes == 0 ||
        store->unsynced_bytes > min_u64(SMALL_BATCH_BYTES, ahead))
        return STORE_OK;

    uint64_t end = min_u64(offset + ahead, SEGMENT_HEADER_BYTES + store->segment_bytes);
    while (offset < end) {
        struct slice piece =
            slice_of(zeros, min_u64(end - offset, sizeof zeros - offset % sizeof zeros));
        enum store_result result = io_write(&store->io, &store->newest.file, offset, piece);
        if (result != STORE_OK)
            return result == STORE_FULL ? STORE_OK : result;
        offset += slice_length(piece);
        store->newest_file_bytes = offset;
    }
    return STORE_OK;
}

static enum store_result sync_log(struct store *store)
{
    bool mark_moves = store->promised.position != store->mark.position;
    if (mark_moves)
        TRY(segment_write_mark(&store->io, &store->newest, store->promised));
    if (mark_moves || store->unsynced_bytes > 0) {
        TRY(write_zeros_ahead(store));
        TRY(sync_newest(store));
    }
    store->mark = store->promised;
    store->promised = store->tail;
    return STORE_OK;
}

void store_note_commit(struct store *store, struct log_point commit)
{
    store->newest.commit = commit;
}

enum store_result store_sync(struct store *store)
{
    TRY(change_begin(store));
    return change_end(store, sync_log(store));
}
