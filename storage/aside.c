/* Setting a whole log aside, for an operator to look at or delete. */
#include <inttypes.h>
#include <stdio.h>

#include "storage/internal.h"

struct move {
    struct store *store;
    uint64_t label;
    enum store_result result;
};

static enum store_result move_aside(const struct move *move, const char *name)
{
    char aside[2 * FILE_NAME_BYTES];
    (void)snprintf(aside, sizeof aside, "old-%" PRIu64 "-%s", move->label, name);
    return io_rename(&move->store->io, name, aside);
}

static bool move_if_log_file(void *context, const char *name)
{
    struct move *move = context;
    uint64_t lineage = 0;
    struct log_point start;
    if (parse_segment_name(name, &lineage, &start) || parse_history_name(name, &lineage))
        move->result = move_aside(move, name);
    return move->result == STORE_OK;
}

static void forget_log(struct store *store)
{
    twin_close(&store->io, &store->history);
    twin_close(&store->io, &store->manifest);
    io_close(&store->io, &store->newest.file);
    io_close(&store->io, &store->older.file);
    store->manifest = twin_named(MANIFEST_NAME, MANIFEST_MAGIC);
    store->lineage = 0;
    store->catalog.count = 0;
    store->mark = store->promised = store->tail = (struct log_point){0};
    store->found.lost = false;
}

/* The manifest goes first, so that a crash never leaves one that names missing files. */
static enum store_result set_aside(struct store *store, uint64_t label)
{
    struct move move = {store, label, STORE_OK};
    if (store->manifest.file.is_open) {
        TRY(move_aside(&move, MANIFEST_NAME));
        TRY(io_sync_folder(&store->io));
    }
    forget_log(store);
    TRY(io_list(&store->io, move_if_log_file, &move));
    TRY(move.result);
    TRY(io_sync_folder(&store->io));
    /* A spare's records could chain from a point in the next log, which may start earlier. */
    return remove_strays(store);
}

enum store_result store_set_aside(struct store *store, uint64_t label)
{
    TRY(change_begin(store));
    return change_end(store, must(set_aside(store, label)));
}
