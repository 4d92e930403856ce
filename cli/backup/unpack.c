#include "cli/backup/unpack.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "common/base/clock.h"
#include "common/wire/member.h"
#include "storage/restoring.h"
#include "storage/store.h"

static int outcome(const struct store *store, enum store_result result, struct error *error)
{
    return result == STORE_OK ? 0 : error_set(error, "%s", store_error(store));
}

static int append_records(void *context, const uint8_t *records, struct log_point from,
                          struct log_point end, struct error *error)
{
    struct slice bytes = slice_of(records, end.position - from.position);
    return outcome(context, store_append(context, bytes, end), error);
}

/*
 * A recovery takes an epoch above every ceiling. The old cluster, or an earlier restore of this
 * backup, may have gone on to epochs that the backup knows nothing of. Epochs rise far more slowly
 * than microseconds pass, so the time puts the new ones above those too.
 */
static uint64_t restored_ceiling(const struct backup_head *head)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t now_us = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / MICROSECOND;
    return max_u64(head->ceiling, now_us) | EPOCH_OWNER_MASK;
}

/* Rule 9: blank. It counts as stopped cleanly, or the ceiling would become its promise. */
static int save_state(struct store *store, const struct backup_head *head, int member,
                      struct error *error)
{
    struct store_state state = {.ceiling = restored_ceiling(head),
                                .member = (uint32_t)member,
                                .standing = STANDING_BLANK,
                                .clean = true};
    /* No ring that an earlier daemon left behind may pass for this folder's. */
    if (getrandom(&state.run, sizeof state.run, 0) != sizeof state.run)
        return error_system(error, "cannot draw a random number");
    state.run |= 1;
    return outcome(store, store_save_state(store, &state), error);
}

static int begin_log(struct store *store, const struct backup_head *head,
                     const struct history *history, struct error *error)
{
    struct store_history checkpoint;
    void *bytes = history_encode(history, archive_point(head->commit), &checkpoint.length);
    checkpoint.bytes = bytes;
    enum store_result result = store_restart(store, archive_point(head->first), checkpoint);
    free(bytes);
    return outcome(store, result, error);
}

/* Two syncs leave the mark at the tail, so start-up takes the checkpoint's word for all of it. */
static enum store_result finish_log(struct store *store, const struct archive *archive)
{
    struct store_history table = {archive->start + sizeof archive->head,
                                  archive->head.producers_bytes};
    enum store_result result = store_sync(store);
    if (result == STORE_OK)
        result = store_sync(store);
    return result == STORE_OK ? store_save_producers(store, table) : result;
}

static int fill(struct archive *archive, const struct history *history, struct files *files,
                int member, struct error *error)
{
    struct store *store = store_open(files, STORE_SEGMENT_BYTES, error);
    if (store == NULL)
        return -1;
    char doing[32];
    (void)snprintf(doing, sizeof doing, "restoring member %d", member);
    bool filled = begin_log(store, &archive->head, history, error) == 0 &&
                  archive_walk(archive, doing, append_records, store, error) == 0 &&
                  outcome(store, finish_log(store, archive), error) == 0 &&
                  save_state(store, &archive->head, member, error) == 0;
    store_close(store);
    return filled ? 0 : -1;
}

int unpack(struct archive *archive, const struct history *history, struct files *files, int member,
           struct error *error)
{
    if (restoring_begin(files, error) == 0 && fill(archive, history, files, member, error) == 0)
        return restoring_end(files, error);
    /* If this fails too, the marker stays, and keeps batond from starting. */
    struct error ignored;
    (void)restoring_undo(files, &ignored);
    return -1;
}
