/* Dropping records: the log's end (cut), its beginning (trim), or all of it (restart). */
#include "common/base/invariant.h"
#include "common/base/mutation.h"
#include "storage/internal.h"

static enum store_result remove_segment(struct store *store, size_t number)
{
    return io_remove(&store->io, segment_name(store->lineage, store->catalog.starts[number]).text);
}

/* Makes an older segment the newest, and removes those after it. */
static enum store_result fall_back_to(struct store *store, size_t number, struct log_point mark)
{
    struct segment *segment = NULL;
    TRY(reach_or_remake_segment(store, number, &segment));
    segment->commit = store->newest.commit;
    TRY(segment_write_header(&store->io, segment, mark));
    TRY(io_sync(&store->io, &segment->file));
    TRY(save_manifest(store, store->lineage, store_first(store), segment->start));

    io_close(&store->io, &store->newest.file);
    store->newest = *segment;
    *segment = (struct segment){0};
    store->tail = store->catalog.starts[number + 1];
    size_t count = store->catalog.count;
    store->catalog.count = number + 1;
    for (size_t later = number + 1; later < count; later++)
        TRY(remove_segment(store, later));
    return STORE_OK;
}

/* In both slots, so that not even the loss of one brings back a mark beyond the cut. */
static enum store_result lower_mark(struct store *store, struct log_point mark)
{
    TRY(segment_write_mark(&store->io, &store->newest, mark));
    TRY(io_sync(&store->io, &store->newest.file));
    TRY(must(segment_write_mark(&store->io, &store->newest, mark)));
    return io_sync(&store->io, &store->newest.file);
}

enum store_result cut_files(struct store *store, struct log_point to)
{
    bool lowers_mark = to.position < store->mark.position;
    struct log_point mark = lowers_mark ? to : store->mark;
    size_t number = catalog_find_position(&store->catalog, to.position);
    if (to.position < store->newest.commit.position)
        store->newest.commit = to;
    if (number + 1 < store->catalog.count)
        TRY(fall_back_to(store, number, mark));
    else if (lowers_mark)
        TRY(lower_mark(store, mark));

    store->mark = mark;
    store->tail = to;
    if (to.position < store->promised.position)
        store->promised = to;
    store->newest_file_bytes = segment_offset(&store->newest, to.position);
    store->unsynced_bytes = 0;
    TRY(io_truncate(&store->io, &store->newest.file, store->newest_file_bytes));
    return io_sync(&store->io, &store->newest.file);
}

enum store_result store_cut(struct store *store, struct log_point to)
{
    TRY(change_begin(store));
    assert(store_first(store).position <= to.position && to.position <= store->tail.position);
    if (to.position == store->tail.position)
        return STORE_OK;
    if (MUTATED("cut-misses-disk") && to.position >= store->newest.start.position) {
        store->tail = store->promised = to;
        store->mark = to.position < store->mark.position ? to : store->mark;
        return STORE_OK;
    }
    return change_end(store, cut_files(store, to));
}

static enum store_result trim_oldest(struct store *store, size_t count)
{
    TRY(save_manifest(store, store->lineage, store->catalog.starts[count], store->newest.start));
    /* An open file would keep its space. */
    io_close(&store->io, &store->older.file);
    enum store_result result = STORE_OK;
    const struct log_point *starts = store->catalog.starts;
    for (size_t number = 0; number < count && result == STORE_OK; number++)
        result = retire_segment(store, segment_name(store->lineage, starts[number]).text);
    catalog_drop_oldest(&store->catalog, count);
    return result;
}

static size_t count_needless(const struct store *store, struct log_hold hold)
{
    return min_u64(catalog_find_entries(&store->catalog, hold.index),
                   catalog_find_position(&store->catalog, hold.position));
}

enum store_result store_trim(struct store *store, struct log_hold hold)
{
    TRY(change_begin(store));
    size_t count = min_u64(count_needless(store, hold),
                           catalog_find_position(&store->catalog, store->mark.position));
    return count == 0 ? STORE_OK : change_end(store, trim_oldest(store, count));
}

bool store_mark_holds_back_trim(const struct store *store, struct log_hold hold)
{
    return count_needless(store, hold) >
           catalog_find_position(&store->catalog, store->mark.position);
}

static bool is_stray(const void *context, const char *name)
{
    const struct store *store = context;
    uint64_t lineage = 0;
    struct log_point start;
    if (parse_segment_name(name, &lineage, &start))
        return lineage != store->lineage || start.position < store_first(store).position ||
               start.position > store->newest.start.position;
    if (parse_history_name(name, &lineage))
        return lineage != store->lineage;
    return strcmp(name, DRAFT_NAME) == 0 || is_spare_name(name);
}

enum store_result remove_strays(struct store *store)
{
    store->spares = 0;
    return io_remove_all(&store->io, is_stray, store);
}

/* A log that is built beside the present one, and counts only once the manifest names it. */
struct new_log {
    uint64_t lineage;
    struct log_point first;
    struct mirrored_file history;
    struct segment segment;
};

static enum store_result build_log(struct store *store, struct new_log *log,
                                   struct store_history history)
{
    /* A log's files without a manifest mean loss, so the very first log needs one beforehand. */
    if (!store->manifest.file.is_open && !store->found.lost)
        TRY(save_manifest(store, 0, (struct log_point){0}, (struct log_point){0}));
    TRY(mirrored_save(&store->io, &log->history, history.bytes, history.length));
    TRY(segment_create(&store->io, &log->segment, log->lineage, log->first));
    TRY(segment_write_header(&store->io, &log->segment, log->first));
    TRY(io_sync(&store->io, &log->segment.file));
    TRY(io_sync_folder(&store->io));
    return save_manifest(store, log->lineage, log->first, log->first);
}

static void adopt_log(struct store *store, const struct new_log *log)
{
    mirrored_close(&store->io, &store->history);
    io_close(&store->io, &store->newest.file);
    io_close(&store->io, &store->older.file);
    store->lineage = log->lineage;
    store->history = log->history;
    store->newest = log->segment;
    store->newest_file_bytes = SEGMENT_HEADER_BYTES;
    store->unsynced_bytes = 0;
    store->mark = store->promised = store->tail = log->first;
    store->catalog.count = 0;
    catalog_add(&store->catalog, log->first);
}

static enum store_result restart(struct store *store, struct log_point first,
                                 struct store_history history)
{
    if (!catalog_reserve(&store->catalog))
        return io_out_of_memory(&store->io);
    struct new_log log = {.lineage = ++store->highest_lineage, .first = first};
    log.history = mirrored_named(history_name(log.lineage).text, HISTORY_MAGIC);
    enum store_result result = build_log(store, &log, history);
    if (result == STORE_OK) {
        adopt_log(store, &log);
        return remove_strays(store);
    }
    mirrored_close(&store->io, &log.history);
    io_close(&store->io, &log.segment.file);
    if (result == STORE_FULL) {
        TRY(io_remove(&store->io, log.history.name.text));
        TRY(io_remove(&store->io, segment_name(log.lineage, first).text));
    }
    return result;
}

enum store_result store_restart(struct store *store, struct log_point first,
                                struct store_history history)
{
    TRY(change_begin(store));
    enum store_result result;
    do
        result = restart(store, first, history);
    while (made_room(store, &result));
    return change_end(store, result);
}
