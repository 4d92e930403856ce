#include "member/clients/reads.h"

#include "consensus/lineage.h"

/* A reply stops growing here, so that serving it does not hold up commits. */
#define REPLY_TARGET_BYTES (128 * KIB)

/* But it may have this many times what has committed since the one before, for the reader to gain.
 */
#define GAIN 4

/* So does the search for its first entry, which then goes on in the next step. */
#define WALK_BYTES (2 * MIB)

static uint64_t allowance(const struct member_session *session)
{
    uint64_t bytes = atomic_load_explicit(&session->page->read_allowance, memory_order_relaxed);
    return bytes != 0 ? bytes : UINT64_MAX;
}

static bool lacks_allowance(const struct member_session *session)
{
    return session->read.wants != 0 && session->read.wants > allowance(session);
}

void reads_review_allowance(struct reads *reads, const struct member_session *session)
{
    if (!lacks_allowance(session))
        context_ready(reads->context, WORK_READS);
}

static void show_wants(struct member_session *session, uint64_t bytes)
{
    if (session->read.wants == bytes)
        return;
    session->read.wants = bytes;
    atomic_store_explicit(&session->page->read_wants, bytes, memory_order_relaxed);
    session_join(session, SESSIONS_UNPUBLISHED);
    session_on_doorbell(session); /* polling is what notices a higher allowance */
}

void reads_begin(struct reads *reads, struct member_session *session, const struct request *request,
                 struct slice payload)
{
    struct context *context = reads->context;
    show_wants(session, 0);
    if (session->read.has_turn)
        rounds_on_return(reads->rounds);
    session->read = (struct read_request){
        .no_wait = (request->flags & REQUEST_NO_WAIT) != 0,
        .has_ring = (request->flags & REQUEST_HAS_RING) != 0,
        .tail_at = session->read.tail_at,
        .commit = session->read.commit,
        .target = session->read.target,
        .from = max_u64(request->read.first, 1),
        .most = request->read.max_entries != 0 ? request->read.max_entries : UINT64_MAX,
        .tag = request->sequence,
        .retractions = session->read.retractions,
        .cursor = session->read.cursor,
        .split = session->read.split,
    };
    if (slice_length(payload) == sizeof session->read.terms)
        slice_copy(&session->read.terms, payload);
    session_leave(session, SESSIONS_FOLLOWING);
    session_leave(session, SESSIONS_IN_ROUND);
    session_join(session, SESSIONS_READING);
    context_ready(context, WORK_READS | (replica_follow(context->replica) ? WORK_COPY : 0));
}

static struct reply begin_reply(const struct reads *reads, const struct read_request *read,
                                uint64_t index)
{
    return (struct reply){.kind = REPLY_READ,
                          .value = index,
                          .tag = read->tag,
                          .era = lineage_era_of(reads->context->log, index),
                          .lineage = lineage_of(reads->context->log)};
}

static void finish(const struct reads *reads, struct member_session *session,
                   enum reply_status status, uint64_t value)
{
    struct reply reply = begin_reply(reads, &session->read, value);
    reply.status = status;
    session_leave(session, SESSIONS_READING);
    session_leave(session, SESSIONS_FOLLOWING);
    show_wants(session, 0);
    session_reply(session, &reply, NULL);
}

/* A reply of `count` entries is in the queue. The reader's next request is awaited. */
static void end_read(struct reads *reads, struct member_session *session, uint64_t count)
{
    uint64_t next = session->read.from + count;
    session->read.tail_at = next > reads->context->log->commit.index ? next : 0;
    session->read.commit = reads->context->log->commit.position;
    session_join(session, SESSIONS_UNPUBLISHED);
    session_leave(session, SESSIONS_READING);
    show_wants(session, 0);
    /* A crowd rings instead, and so leaves the processor to those that have just been woken. */
    if (session->read.has_turn && rounds_have_crowd(reads->rounds))
        return;
    session_on_doorbell(session);
    reads->expects_more = true;
}

struct draft {
    struct member_session *session;
    struct reply reply;
    uint64_t target; /* in bytes, as are the next three */
    uint64_t limit;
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
    if (reply->count == draft->session->read.most || reply->length >= draft->target ||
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

/* The log grows in bursts, so a target falls only slowly. */
static uint64_t reply_target(const struct log *log, struct read_request *read)
{
    uint64_t growth = read->commit != 0 ? log->commit.position - read->commit : 0;
    read->target = max_u64(min_u64(GAIN * growth, READ_REPLY_BYTES), read->target / 8 * 7);
    return max_u64(read->target, REPLY_TARGET_BYTES);
}

/* Replies with checked records, from the read's own cursor on. */
HOT_LOOP static void reply_from(struct reads *reads, struct member_session *session,
                                struct cursor records)
{
    struct context *context = reads->context;
    struct read_request *read = &session->read;
    struct queue *replies = &session->replies;
    struct draft draft = {
        .session = session,
        .reply = begin_reply(reads, read, read->from),
        .target = reply_target(context->log, read),
        .limit = sizeof(struct entry_header) + align8(context->settings.max_entry_bytes),
        .allowance = allowance(session),
    };
    uint64_t start = replies->position;
    replies->position += sizeof draft.reply;
    records.at = read->cursor;
    records.end = min_u64(records.end, records.at.position + WALK_BYTES);

    while (cursor_load(&records)) {
        bool ends_era = !record_has_entries(&records.record) && draft.reply.count > 0 &&
                        lineage_era_of(context->log, records.at.index + 1) != draft.reply.era;
        if (ends_era || !put_record(&draft, &records.record, cursor_payload(&records)))
            break;
        cursor_advance(&records);
        read->cursor = records.at;
    }
    if (draft.reply.count > 0) {
        ring_write(&replies->ring, start, &draft.reply, sizeof draft.reply);
        end_read(reads, session, draft.reply.count);
        return;
    }
    replies->position = start;
    if (draft.wants != 0)
        show_wants(session, draft.wants);
    else if (records.at.position < records.end)
        session_break(session, "it does not read its replies");
    else
        context_ready(context, WORK_READS);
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

static enum reply_status check_terms(const struct reads *reads, struct read_request *read)
{
    struct lineage lineage = lineage_of(reads->context->log);
    if (read->terms_met && lineage_equals(lineage, read->met_in))
        return REPLY_OK;
    enum reply_status verdict =
        lineage_judge(reads->context->log, reads->context->leader_epoch, &read->terms);
    read->terms_met = verdict == REPLY_OK;
    read->met_in = lineage;
    return verdict;
}

/* Whether this log is the one that the read is for. If it cannot be served, the client is told. */
static bool is_valid(struct reads *reads, struct member_session *session)
{
    const struct context *context = reads->context;
    const struct log *log = context->log;
    struct read_request *read = &session->read;
    if (read->retractions != log->retractions) {
        read->retractions = log->retractions;
        read->cursor = read->split = (struct log_point){0};
        read->terms_met = false;
        read->commit = 0;
    }
    bool may_serve = replica_may_serve(context->replica) && !context->is_halted;
    enum reply_status verdict = may_serve ? check_terms(reads, read) : REPLY_FORKED;
    if (verdict == REPLY_RETRY) {
        if (read->no_wait && read->terms.lineage.cluster_id == 0)
            finish(reads, session, REPLY_OK, read->from);
    } else if (verdict != REPLY_OK) {
        finish(reads, session, verdict, 0);
    } else if (read->from < log_oldest_index(log)) {
        finish(reads, session, REPLY_TRIMMED, log_oldest_index(log));
    } else if (read->from > log->commit.index && read->no_wait) {
        finish(reads, session, REPLY_OK, read->from);
    } else {
        return true;
    }
    return false;
}

static bool is_within_ring(const struct log *log, const struct read_request *read)
{
    return read->has_ring && read->most == UINT64_MAX && read->cursor.index < read->from &&
           read->cursor.position > log->first.position &&
           log->tail.position - read->cursor.position <= log->ring.size / 4 * 3;
}

static bool is_following(const struct reads *reads, const struct read_request *read)
{
    return !read->no_wait &&
           (read->from == read->tail_at ||
            (rounds_have_crowd(reads->rounds) && is_within_ring(reads->context->log, read)));
}

/* Whether it is to be served now. One that has caught up with the log waits for a round. */
static bool is_servable(struct reads *reads, struct member_session *session)
{
    const struct log *log = reads->context->log;
    struct read_request *read = &session->read;
    if (!is_valid(reads, session))
        return false;
    if (read->from > log->commit.index)
        read->cursor = log->commit;
    else if (read->has_turn || !is_following(reads, read))
        return !lacks_allowance(session);
    rounds_add(reads->rounds, session);
    return false;
}

/*
 * Says where the entries lie in the ring, and leaves the copying to the client. A follower cannot
 * be sure that they still do, but the client finds that out by the checksums, and asks again.
 */
static bool point_to_ring(struct reads *reads, struct member_session *session)
{
    const struct log *log = reads->context->log;
    struct read_request *read = &session->read;
    if (!is_within_ring(log, read))
        return false;
    struct ring_extent extent = {
        read->cursor, rounds_point_before(reads->rounds, read->cursor.position + READ_REPLY_BYTES)};
    struct reply reply = begin_reply(reads, read, read->from);
    if (extent.to.index < read->from || lineage_era_of(log, extent.to.index) != reply.era)
        return false;
    reply.kind = REPLY_READ_IN_RING;
    reply.length = sizeof extent;
    reply.count = (uint32_t)(extent.to.index - read->from + 1);
    session_reply(session, &reply, &extent);
    read->cursor = extent.to;
    end_read(reads, session, reply.count);
    return true;
}

/* For a reader that goes on from where it was, while no other is waiting. */
static void read_ahead(struct reads *reads, const struct member_session *session)
{
    const struct context *context = reads->context;
    bool is_alone = reads->sessions->sets[SESSIONS_READING].count == 0;
    reads->disk.taken = session->read.cursor.position;
    reads->disk.limit =
        is_alone && context->stop == STOP_NOT_ASKED
            ? min_u64(context->log->commit.position, replica_ring_start(context->replica))
            : 0;
    readahead_tend(&reads->disk);
}

/* False if that takes the disk. */
static bool serve_from_memory(struct reads *reads, struct member_session *session)
{
    const struct log *log = reads->context->log;
    struct read_request *read = &session->read;
    if (point_to_ring(reads, session))
        return true;
    place_cursor(log, read);
    uint64_t position = read->cursor.position;
    if (position >= replica_ring_start(reads->context->replica)) {
        reply_from(reads, session, cursor_in_ring(&log->ring, read->cursor, log->commit.position));
        return true;
    }
    struct cursor records = readahead_records(&reads->disk, position);
    if (reads->last_origin != session->origin || records.end == 0)
        return false;
    reply_from(reads, session, records);
    read_ahead(reads, session);
    return true;
}

static void start_disk(struct reads *reads, struct member_session *session)
{
    const struct log *log = reads->context->log;
    struct read_request *read = &session->read;
    /* A lone reader that goes on gets a whole buffer, since each job waits behind the copies. */
    bool reads_ahead = reads->last_origin == session->origin && cursor_is_at_entry(read);
    struct read_order order = {
        .seek_index = cursor_is_at_entry(read) ? 0 : read->from,
        .from = read->cursor,
        .limit = min_u64(log->commit.position, log_stored(log).position),
        .usual_bytes = reads_ahead ? 0 : REPLY_TARGET_BYTES,
    };
    read->has_disk = true;
    reads->last_origin = session->origin;
    readahead_start(&reads->disk, order);
}

bool reads_tend(struct reads *reads)
{
    const struct context *context = reads->context;
    /* Sessions have the disk in the order of their origins. */
    uint64_t after = reads->last_origin + 1;
    struct member_session *next = NULL;
    FOR_SESSIONS (session, reads->sessions, SESSIONS_READING) {
        const struct read_request *read = &session->read;
        if (read->has_disk || !is_servable(reads, session) || serve_from_memory(reads, session))
            continue;
        if (context->now_ns >= read->damage.retry_at_ns &&
            read->from <= log_stored(context->log).index &&
            (next == NULL || session->origin - after < next->origin - after))
            next = session;
    }
    if (next != NULL && !readahead_is_busy(&reads->disk) && context->stop != STOP_SEALING)
        start_disk(reads, next);
    if (reads->sessions->sets[SESSIONS_READING].count == 0)
        return false;
    /* One that waits for a verdict on its terms needs this member to catch up. */
    if (next == NULL && !readahead_is_busy(&reads->disk))
        replica_await_commit(context->replica);
    return true;
}

void reads_review(struct reads *reads)
{
    FOR_SESSIONS (session, reads->sessions, SESSIONS_FOLLOWING) {
        if (is_valid(reads, session) || !session_is_in(session, SESSIONS_FOLLOWING))
            continue;
        session_leave(session, SESSIONS_FOLLOWING);
        session_join(session, SESSIONS_READING);
        context_ready(reads->context, WORK_READS);
    }
}

void reads_read_done(void *owner, struct log_reader *reader)
{
    struct reads *reads = owner;
    const struct disk_job *job = &reader->job;
    context_ready(reads->context, WORK_READS);
    FOR_SESSIONS (session, reads->sessions, SESSIONS_READING) {
        struct read_request *read = &session->read;
        bool is_wanted = read->has_disk && reader_is_current(reader);
        read->has_disk = false;
        if (is_wanted && job->result == STORE_OK) {
            read->cursor = job->read.from;
            reply_from(reads, session, reader_records(reader));
            if (job->read.usual_bytes == 0)
                read_ahead(reads, session);
            return;
        } else if (is_wanted && job->result == STORE_DAMAGED &&
                   damage_wait_is_over(&read->damage, reads->context)) {
            finish(reads, session, REPLY_DAMAGED, job->read.from.index + 1);
        }
    }
    if (job->result == STORE_OK && reads->sessions->sets[SESSIONS_READING].count <= 1)
        readahead_tend(&reads->disk);
}
