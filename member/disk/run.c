/* The disk thread's side of a job. It touches the job, the store and the ring, and nothing else. */
#include "common/base/mutation.h"
#include "member/disk/disk.h"

static enum store_result sync_times(struct store *store, unsigned count)
{
    enum store_result result = STORE_OK;
    for (unsigned i = 0; result == STORE_OK && i < count; i++)
        result = store_sync(store);
    return result;
}

/* The void log must stand until the new one does, but its committed part can make way. */
static enum store_result restart(struct store *store, const struct copy_order *copy)
{
    struct store_history history = {copy->log.history, copy->log.history_length};
    enum store_result result = store_restart(store, copy->log.from, history);
    if (result != STORE_FULL || store_tail(store).position == 0)
        return result;
    result = store_trim(store, copy->log.trim);
    return result == STORE_OK ? store_restart(store, copy->log.from, history) : result;
}

/*
 * A history that has outgrown its file on a full disk must not stand in the way of the trim that
 * makes room. The saved one is right for all before the mark, so the mark stays where it is.
 */
static enum store_result save_history(struct store *store, const struct copy_order *copy)
{
    struct store_history history = {copy->log.history, copy->log.history_length};
    enum store_result result = store_save_history(store, history);
    if (result != STORE_FULL)
        return result;
    result = store_trim(store, copy->log.trim);
    /* At a stop no more records will come, so the rest of the reserve can go too. */
    if (result == STORE_OK && copy->uses_reserve)
        result = store_shrink_reserve(store, slice_length(copy->log.records));
    return result == STORE_OK ? store_save_history(store, history) : result;
}

/* The cut goes first: the new history must never be read as describing the old records. */
static enum store_result align_with_log(struct store *store, const struct copy_order *copy)
{
    enum store_result result = STORE_OK;
    if (store_tail(store).position > copy->log.from.position)
        result = store_cut(store, copy->log.from);
    return result == STORE_OK && copy->log.history != NULL ? save_history(store, copy) : result;
}

static enum store_result keep_headroom(struct store *store, struct copy_order *copy)
{
    if (copy->log.history == NULL || !copy->wants_headroom)
        return STORE_OK;
    enum store_result result = store_reserve_history(store, copy->log.history_length);
    copy->has_headroom = result == STORE_OK;
    return result == STORE_FULL ? STORE_OK : result;
}

static enum store_result trim(struct store *store, const struct copy_order *copy)
{
    struct log_hold hold = copy->log.trim;
    if (copy->log.restart)
        return STORE_OK;
    enum store_result result = sync_times(store, store_mark_holds_back_trim(store, hold) ? 2 : 0);
    return result == STORE_OK ? store_trim(store, hold) : result;
}

static enum store_result append(struct store *store, const struct copy_order *copy)
{
    enum store_result result = copy->uses_reserve || copy->reserve_is_free
                                   ? store_append_reserved(store, copy->log.records, copy->log.end)
                                   : store_append(store, copy->log.records, copy->log.end);
    if (result != STORE_FULL)
        return result == STORE_OK ? sync_times(store, copy->log.syncs) : result;
    /* What did fit should be safe, and below the mark, where a trim can reach it. */
    return sync_times(store, 2) == STORE_OK ? STORE_FULL : STORE_FAILED;
}

/* With no room for the table, a later copy saves it. */
static enum store_result append_and_save(struct store *store, struct copy_order *copy)
{
    enum store_result result = append(store, copy);
    if (result != STORE_OK || copy->log.producers == NULL)
        return result;
    result = store_save_producers(
        store, (struct store_history){copy->log.producers, copy->log.producers_length});
    copy->log.producers_saved = result == STORE_OK;
    return result == STORE_FULL ? STORE_OK : result;
}

/* The trim goes first if it may, or if it must: on a full disk it is what makes the room. */
static enum store_result append_and_trim(struct store *store, struct copy_order *copy)
{
    if (copy->log.trim_last) {
        enum store_result result = append_and_save(store, copy);
        if (result != STORE_FULL)
            return result == STORE_OK ? trim(store, copy) : result;
    }
    enum store_result result = trim(store, copy);
    return result == STORE_OK ? append_and_save(store, copy) : result;
}

static enum store_result run_copy(struct store *store, struct copy_order *copy)
{
    store_expect_trims(store, copy->retain_bytes != 0 && !copy->was_full);
    enum store_result result =
        copy->log.restart ? restart(store, copy) : align_with_log(store, copy);
    copy->log.history_saved = result == STORE_OK && copy->log.history != NULL;
    if (result == STORE_OK)
        result = keep_headroom(store, copy);
    if (result == STORE_OK) {
        if (!MUTATED("power-loss-forgets-commit"))
            store_note_commit(store, copy->log.commit);
        result = append_and_trim(store, copy);
    }

    copy->log.first = store_first(store);
    copy->mark = store_mark(store).position;
    copy->retain_from = copy->log.first;
    if (result == STORE_OK && copy->retain_bytes != 0)
        copy->retain_from = store_segment_before(store, copy->retain_bytes);
    return result;
}

static enum store_result run_read(struct store *store, struct read_order *read)
{
    if (read->seek_index != 0) {
        struct log_point known = read->from;
        enum store_result result = store_seek(store, read->seek_index, &read->from);
        /* Damage before a point that we already know does not stand in the way. */
        if (result == STORE_DAMAGED && read->from.position < known.position)
            read->from = known;
        else if (result != STORE_OK)
            return result;
    }
    if (read->usual_bytes != 0) {
        uint64_t limit = min_u64(read->limit, read->from.position + read->usual_bytes);
        enum store_result result =
            store_read(store, read->from, limit, read->buffer, read->capacity, &read->end);
        if (result != STORE_OK || read->end.position > read->from.position)
            return result;
    }
    return store_read(store, read->from, read->limit, read->buffer, read->capacity, &read->end);
}

static enum store_result run_aside(struct store *store, struct aside_order *aside)
{
    enum store_result result = store_set_aside(store, aside->what.position, aside->what.label);
    if (result == STORE_FULL && aside->trim.position > store_first(store).position) {
        result = store_trim(store, aside->trim);
        if (result == STORE_OK)
            result = store_set_aside(store, aside->what.position, aside->what.label);
    }
    aside->first = store_first(store);
    return result;
}

static enum store_result run_reserve(struct store *store, const struct reserve_order *reserve)
{
    enum store_result result = store_reserve_history(store, reserve->history_length);
    return result == STORE_OK ? store_reserve(store, reserve->bytes) : result;
}

size_t disk_job_leisurely_bytes(const struct disk_job *job)
{
    return job->kind == JOB_COPY && job->copy.is_leisurely ? slice_length(job->copy.log.records)
                                                           : 0;
}

void disk_job_run(struct disk_job *job)
{
    switch (job->kind) {
    case JOB_COPY:
        job->result = run_copy(job->store, &job->copy);
        break;
    case JOB_STATE:
        job->result = store_save_state(job->store, &job->state);
        break;
    case JOB_READ:
        job->result = run_read(job->store, &job->read);
        break;
    case JOB_PATCH:
        job->result = store_patch(job->store, job->patch.at, job->patch.records, job->patch.length);
        break;
    case JOB_SET_ASIDE:
        job->result = run_aside(job->store, &job->aside);
        break;
    case JOB_RESERVE:
        job->result = run_reserve(job->store, &job->reserve);
        break;
    }
    if (job->result != STORE_OK)
        error_set(&job->error, "%s", store_error(job->store));
}
