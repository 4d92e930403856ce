#include "member/state.h"

/* A reply stops growing here, so that serving it does not hold up commits. */
#define REPLY_TARGET_BYTES (128 * KIB)

/* So does the search for its first entry, which then goes on in the next step. */
#define WALK_BYTES (2 * MIB)

#define WATCH_NS (100 * MILLISECOND)

void reads_forget(struct member *node, const struct member_session *session)
{
    if (node->reader.session == session)
        node->reader.session = NULL;
}

void reads_reset(struct member *node)
{
    node->reader.is_filled = false;
    node->reader.session = NULL;
    for (size_t i = 0; i < node->session_count; i++) {
        struct read_request *read = &node->sessions[i]->read;
        read->cursor = read->split = (struct log_point){0};
        read->terms_met = false;
    }
}

static uint64_t allowance(const struct member_session *session)
{
    uint64_t bytes = atomic_load_explicit(&session->page->read_allowance, memory_order_relaxed);
    return bytes != 0 ? bytes : UINT64_MAX;
}

static bool lacks_allowance(const struct member_session *session)
{
    return session->read.wants != 0 && session->read.wants > allowance(session);
}

static void show_wants(struct member_session *session, uint64_t bytes)
{
    if (session->read.wants == bytes)
        return;
    session->read.wants = bytes;
    atomic_store_explicit(&session->page->read_wants, bytes, memory_order_relaxed);
    session->unpublished = true;
}

void reads_begin(struct member *node, struct member_session *session, const struct request *request,
                 struct slice payload)
{
    reads_forget(node, session);
    show_wants(session, 0);
    session->read = (struct read_request){
        .waiting = true,
        .no_wait = (request->flags & REQUEST_NO_WAIT) != 0,
        .from = max_u64(request->argument, 1),
        .most = request->count != 0 ? request->count : UINT64_MAX,
        .tag = request->sequence,
        .cursor = session->read.cursor,
        .split = session->read.split,
    };
    if (slice_length(payload) == sizeof session->read.terms)
        slice_copy(&session->read.terms, payload);
    node->reader.watch_until_ns = node_now(node) + WATCH_NS;
    replica_follow(&node->replica);
}

static struct reply begin_reply(const struct member *node, const struct read_request *read,
                                uint64_t index)
{
    return (struct reply){.kind = REPLY_READ,
                          .value = index,
                          .tag = read->tag,
                          .era = lineage_era_of(&node->replica.log, index),
                          .lineage = lineage_of(&node->replica.log)};
}

static bool finish(const struct member *node, struct member_session *session,
                   enum reply_status status, uint64_t value)
{
    struct reply reply = begin_reply(node, &session->read, value);
    reply.status = status;
    session->read.waiting = false;
    show_wants(session, 0);
    session_reply(session, &reply, NULL);
    return true;
}

struct draft {
    struct member_session *session;
    struct reply reply;
    uint64_t limit; /* in bytes, as are the next two */
    uint64_t allowance;
    uint64_t wants;
};

/* False if the reply is complete without it. */
static bool put_entry(struct draft *draft, const struct record *record, uint32_t flags,
                      struct slice bytes)
{
    struct queue *replies = &draft->session->replies;
    struct reply *reply = &draft->reply;
    struct entry_header header = {(uint32_t)slice_length(bytes), flags & ENTRY_FIELDS,
                                  record->epoch, record->producer, record->sequence};
    uint64_t size = sizeof header + align8(header.length);
    if (reply->length + size > draft->allowance) {
        draft->wants = size;
        return false;
    }
    if (reply->count == draft->session->read.most || reply->length >= REPLY_TARGET_BYTES ||
        (reply->count > 0 && reply->length + size > draft->limit) || !queue_has_room(replies, size))
        return false;
    queue_put(replies, &header, sizeof header);
    queue_put_slice(replies, bytes);
    reply->length += (uint32_t)size;
    reply->count++;
    return true;
}

/* Puts the wanted entries of the record at the cursor. False if some were left out. */
static bool put_record(struct draft *draft, const struct record *record, struct slice payload)
{
    struct read_request *read = &draft->session->read;
    if (!record_has_entries(record) || record->index < read->from)
        return true;
    if (record->kind == RECORD_ENTRY)
        return put_entry(draft, record, record->flags, payload);

    read->split = (struct log_point){.position = read->cursor.position, .index = record->index};
    size_t at = 0;
    for (uint64_t index = read->cursor.index + 1; index <= record->index; index++) {
        struct batch_item item;
        slice_copy(&item, slice_part(payload, at, sizeof item));
        if (index >= read->from && !put_entry(draft, record, item.flags,
                                              slice_part(payload, at + sizeof item, item.length)))
            return false;
        at += sizeof item + align8(item.length);
    }
    return true;
}

/* Replies with checked records from the cursor to `end`. Position `origin` is the source's zero. */
static void reply_from(const struct member *node, struct member_session *session,
                       const struct ring *source, uint64_t origin, uint64_t end)
{
    struct read_request *read = &session->read;
    struct queue *replies = &session->replies;
    struct draft draft = {
        .session = session,
        .reply = begin_reply(node, read, read->from),
        .limit = sizeof(struct entry_header) + align8(node->settings.max_entry_bytes),
        .allowance = allowance(session),
    };
    uint64_t start = replies->position;
    replies->position += sizeof draft.reply;
    end = min_u64(end, read->cursor.position + WALK_BYTES);

    while (read->cursor.position < end) {
        struct record record;
        uint64_t position = read->cursor.position - origin;
        ring_read(source, position, &record, sizeof record);
        bool ends_era =
            !record_has_entries(&record) && draft.reply.count > 0 &&
            lineage_era_of(&node->replica.log, read->cursor.index + 1) != draft.reply.era;
        if (ends_era || !put_record(&draft, &record,
                                    ring_slice(source, position + sizeof record, record.length)))
            break;
        read->cursor = point_after(read->cursor, &record);
    }
    if (draft.reply.count == 0) {
        replies->position = start;
        if (draft.wants != 0)
            show_wants(session, draft.wants);
        else if (read->cursor.position < end)
            session->broken = "it does not read its replies";
        return;
    }
    ring_write(&replies->ring, start, &draft.reply, sizeof draft.reply);
    session->unpublished = true;
    show_wants(session, 0);
    read->waiting = false;
}

static bool cursor_is_at_entry(const struct read_request *read)
{
    return read->cursor.index + 1 == read->from ||
           (read->cursor.position == read->split.position && read->from <= read->split.index);
}

/* Moves the cursor to the latest committed point that is known to lie before the entry wanted. */
static void place_cursor(const struct log *log, struct read_request *read)
{
    if (read->cursor.index >= read->from || read->cursor.position <= log->first.position)
        read->cursor = log->first;
    struct log_point stored = log_stored(log);
    if (stored.index < read->from && stored.position > read->cursor.position)
        read->cursor = stored;
}

static bool wants_disk(const struct member *node, const struct read_request *read)
{
    const struct log *log = &node->replica.log;
    return read->waiting && read->terms_met && read->from >= log_oldest_index(log) &&
           read->from <= min_u64(log->commit.index, log_stored(log).index) &&
           node_now(node) >= read->retry_at_ns;
}

static bool is_in_buffer(const struct reader *reader, const struct member_session *session)
{
    uint64_t position = session->read.cursor.position;
    return reader->is_filled && reader->last_origin == session->origin &&
           position >= reader->job.read.from.position && position < reader->job.read.end.position;
}

static void reply_from_buffer(const struct member *node, struct member_session *session)
{
    const struct read_order *order = &node->reader.job.read;
    struct ring source = {order->buffer, order->capacity};
    reply_from(node, session, &source, order->from.position, order->end.position);
}

static enum reply_status check_terms(const struct member *node, struct read_request *read)
{
    struct lineage lineage = lineage_of(&node->replica.log);
    if (read->terms_met && lineage_equals(lineage, read->met_in))
        return REPLY_OK;
    enum reply_status verdict =
        lineage_judge(&node->replica.log, node->steering.leader_epoch, &read->terms);
    read->terms_met = verdict == REPLY_OK;
    read->met_in = lineage;
    return verdict;
}

bool reads_serve(struct member *node, struct member_session *session)
{
    const struct log *log = &node->replica.log;
    struct read_request *read = &session->read;
    if (node->reader.session == session)
        return false;
    if (!replica_may_serve(&node->replica) || status_is_halted_by_fork(node))
        return finish(node, session, REPLY_FORKED, 0);
    enum reply_status verdict = check_terms(node, read);
    if (verdict == REPLY_RETRY)
        return read->no_wait && read->terms.lineage.cluster_id == 0 &&
               finish(node, session, REPLY_OK, read->from);
    if (verdict != REPLY_OK)
        return finish(node, session, verdict, 0);
    if (read->from < log_oldest_index(log))
        return finish(node, session, REPLY_TRIMMED, log_oldest_index(log));
    if (read->from > log->commit.index)
        return read->no_wait && finish(node, session, REPLY_OK, read->from);
    if (lacks_allowance(session))
        return false;

    place_cursor(log, read);
    if (read->cursor.position >= replica_ring_start(&node->replica)) {
        reply_from(node, session, &log->ring, 0, log->commit.position);
        return true;
    }
    if (is_in_buffer(&node->reader, session)) {
        reply_from_buffer(node, session);
        return true;
    }
    node->reader.wanted = true;
    return false;
}

/* Damage is mended from a peer meanwhile, so the client hears of it only if that takes long. */
static void take_damage(struct member *node, struct member_session *session, struct log_point at)
{
    struct read_request *read = &session->read;
    repair_damage_at(node, at);
    read->retry_at_ns = node_now(node) + node->settings.heartbeat_ns;
    if (read->damaged_since_ns == 0)
        read->damaged_since_ns = node_now(node);
    if (node_now(node) - read->damaged_since_ns >= steer_patience_ns(node) / 2)
        finish(node, session, REPLY_DAMAGED, at.index + 1);
}

static void read_done(struct member *node, struct disk_job *job)
{
    struct member_session *session = node->reader.session;
    node->reader.session = NULL;
    if (session == NULL)
        return;
    if (job->result == STORE_DAMAGED) {
        take_damage(node, session, job->read.from);
    } else if (job->result == STORE_OK) {
        node->reader.is_filled = true;
        session->read.cursor = job->read.from;
        reply_from_buffer(node, session);
    }
}

/* Sessions take turns in the order of their origins. */
static struct member_session *next_in_turn(const struct member *node)
{
    struct member_session *best = NULL;
    uint64_t after = node->reader.last_origin + 1;
    for (size_t i = 0; i < node->session_count; i++) {
        struct member_session *session = node->sessions[i];
        if (wants_disk(node, &session->read) && !lacks_allowance(session) &&
            (best == NULL || session->origin - after < best->origin - after))
            best = session;
    }
    return best;
}

void reads_schedule(struct member *node)
{
    struct reader *reader = &node->reader;
    const struct log *log = &node->replica.log;
    reader->wanted = false;
    struct member_session *session = reader->job.busy ? NULL : next_in_turn(node);
    if (session == NULL || node->disk.sealing)
        return;
    struct read_request *read = &session->read;
    place_cursor(log, read);
    /* A lone reader that goes on gets a whole buffer, since each job waits behind the copies. */
    bool reads_ahead = reader->last_origin == session->origin && cursor_is_at_entry(read);
    reader->job.read = (struct read_order){
        .seek_index = cursor_is_at_entry(read) ? 0 : read->from,
        .from = read->cursor,
        .limit = min_u64(log->commit.position, log_stored(log).position),
        .usual_bytes = reads_ahead ? 0 : REPLY_TARGET_BYTES,
        .buffer = reader->buffer,
        .capacity = log->write_span,
    };
    reader->session = session;
    reader->is_filled = false;
    reader->last_origin = session->origin;
    job_submit(node, &reader->job, JOB_READ, read_done);
}
