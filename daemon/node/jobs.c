/* The disk thread's side of a job. It touches the job, the store and the ring, and nothing else. */
#include "daemon/node/disk.h"

static enum store_result align_with_log(struct store *store, const struct copy_order *copy)
{
    struct store_history history = {copy->history, copy->history_length};
    if (copy->restart)
        return store_restart(store, copy->from, history);
    /* The cut goes first: the new history must never be read as describing the old records. */
    enum store_result result = STORE_OK;
    if (store_tail(store).position > copy->from.position)
        result = store_cut(store, copy->from);
    if (result == STORE_OK && copy->history != NULL)
        result = store_save_history(store, history);
    return result;
}

static enum store_result trim(struct store *store, uint64_t index)
{
    enum store_result result = STORE_OK;
    while (result == STORE_OK && store_mark_holds_back_trim(store, index))
        result = store_sync(store);
    return result == STORE_OK ? store_trim(store, index) : result;
}

static enum store_result run_copy(struct store *store, struct copy_order *copy)
{
    enum store_result result = align_with_log(store, copy);
    /* Before the append, since on a full disk it is what makes the room. */
    if (result == STORE_OK && copy->trim_index > store_first(store).index + 1)
        result = trim(store, copy->trim_index);
    if (result == STORE_OK && slice_length(copy->records) > 0)
        result = store_append(store, copy->records, copy->end);
    for (unsigned i = 0; result == STORE_OK && i < copy->syncs; i++)
        result = store_sync(store);

    copy->first = store_first(store);
    copy->retain_from = copy->first;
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
        job->result = store_set_aside(job->store, job->aside_label);
        break;
    }
    if (job->result != STORE_OK)
        error_set(&job->error, "%s", store_error(job->store));
}
