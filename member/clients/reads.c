#include "member/clients/reads.h"

#include "consensus/lineage.h"
#include "member/clients/read_reply.h"

void reads_review_allowance(struct reads *reads, const struct member_session *session)
{
    if (!reply_lacks_allowance(session))
        context_ready(reads->context, WORK_READS);
}

void reads_begin(struct reads *reads, struct member_session *session, const struct request *request,
                 struct slice payload)
{
    struct context *context = reads->context;
    reply_show_wants(session, 0);
    if (session->read.has_turn)
        rounds_on_return(reads->rounds);
    session->read = (struct read_request){
        .no_wait = (request->flags & REQUEST_NO_WAIT) != 0,
        .has_ring = (request->flags & REQUEST_HAS_RING) != 0,
        .takes_held = (request->flags & REQUEST_HELD) != 0,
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

/* A crowd rings instead of being polled, which leaves the processor to those just woken. */
static void await_next_read(struct reads *reads, struct member_session *session)
{
    if (session->read.has_turn && rounds_have_crowd(reads->rounds))
        return;
    session_on_doorbell(session);
    reads->expects_more = true;
}

static void reply_from(struct reads *reads, struct member_session *session, struct cursor records)
{
    uint64_t index = session->read.cursor.index;
    if (reply_with_entries(reads->context, session, records))
        await_next_read(reads, session);
    else
        session->read.is_in_lull = session->read.cursor.index == index && session->read.wants == 0;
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

/*
 * A member that has skipped ahead has yet to learn which entries were trimmed, and which carried.
 * The registry that tells it must have come, and have committed.
 */
static bool knows_oldest(const struct context *context)
{
    const struct log *log = context->log;
    bool will_learn = replica_is_catching_up(context->replica) ||
                      (log->commit.position < log->history.proposal_end &&
                       !MUTATED("trimmed-before-registry-commits"));
    return !log_is_partial(log) || !will_learn || MUTATED("carried-entries-called-trimmed");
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
    uint64_t oldest =
        min_u64(log_oldest_index(log), read->takes_held ? log->first.index + 1 : UINT64_MAX);
    if (verdict == REPLY_OK && read->from < oldest && !knows_oldest(context))
        return false;
    if (verdict == REPLY_RETRY) {
        if (read->no_wait && read->terms.lineage.cluster_id == 0)
            reply_with_status(reads->context, session, REPLY_OK, read->from);
    } else if (verdict != REPLY_OK) {
        reply_with_status(reads->context, session, verdict, 0);
    } else if (read->from < oldest) {
        reply_with_status(reads->context, session, REPLY_TRIMMED, oldest);
    } else if (read->from > log->commit.index && read->no_wait) {
        reply_with_status(reads->context, session, REPLY_OK, read->from);
    } else {
        return true;
    }
    return false;
}

/* Whether a read that has had no answer waits for what only another member can give it. */
static bool needs_detour(const struct reads *reads, const struct member_session *session)
{
    const struct read_request *read = &session->read;
    return session_takes_detour(session) &&
           (!read->terms_met || read->from > reads->context->log->commit.index);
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
    bool valid = is_valid(reads, session);
    bool goes_away = session_is_in(session, SESSIONS_READING) && needs_detour(reads, session) &&
                     detour_read(reads->detours, session);
    if (goes_away || !valid)
        return false;
    if (read->from > log->commit.index)
        read->cursor = log->commit;
    else if (read->has_turn || !is_following(reads, read))
        return !reply_lacks_allowance(session);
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
    if (!reply_with_extent(reads->context, session, extent))
        return false;
    await_next_read(reads, session);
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
    /* Whole segments of commands and snapshots may lie before the entry, and one seek skips them.
     */
    bool seeks = !cursor_is_at_entry(read) || (read->is_in_lull && !read->has_sought);
    read->has_sought |= seeks;
    struct read_order order = {
        .seek_index = seeks ? read->from : 0,
        .from = read->cursor,
        .limit = min_u64(log->commit.position, log_stored(log).position),
        .usual_bytes = reads_ahead ? 0 : REPLY_TARGET_BYTES,
    };
    read->has_disk = true;
    reads->last_origin = session->origin;
    readahead_start(&reads->disk, order);
}

/* The read that has begun a search keeps the turn, or several would undo each other's. */
static void serve_carried(struct reads *reads, struct member_session *session)
{
    reads->carried.origin = session->origin;
    if (carried_reads_serve(&reads->carried, session))
        await_next_read(reads, session);
    if (session_is_in(session, SESSIONS_READING) && session->read.wants == 0)
        return;
    reads->carried.origin++;
    context_ready(reads->context, WORK_READS);
}

static void choose_next(struct member_session **next, struct member_session *session,
                        uint64_t first_origin)
{
    if (*next == NULL || session->origin - first_origin < (*next)->origin - first_origin)
        *next = session;
}

bool reads_tend(struct reads *reads)
{
    const struct context *context = reads->context;
    /* Sessions have the disk in the order of their origins. */
    struct member_session *next = NULL;
    struct member_session *next_carried = NULL;
    FOR_SESSIONS (session, reads->sessions, SESSIONS_READING) {
        const struct read_request *read = &session->read;
        if (read->has_disk || !is_servable(reads, session))
            continue;
        if (read->from <= context->log->first.index)
            choose_next(&next_carried, session, reads->carried.origin);
        else if (!serve_from_memory(reads, session) &&
                 context->now_ns >= read->damage.retry_at_ns &&
                 read->from <= log_stored(context->log).index)
            choose_next(&next, session, reads->last_origin + 1);
    }
    if (next_carried != NULL)
        serve_carried(reads, next_carried);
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
        if ((is_valid(reads, session) && !needs_detour(reads, session)) ||
            !session_is_in(session, SESSIONS_FOLLOWING))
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
    if (job->read.usual_bytes == 0)
        copier_note_scan(reads->copier);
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
        }
        if (is_wanted && job->result == STORE_DAMAGED &&
            damage_wait_is_over(&read->damage, reads->context)) {
            reply_with_status(reads->context, session, REPLY_DAMAGED, job->read.from.index + 1);
        }
    }
    if (job->result == STORE_OK && reads->sessions->sets[SESSIONS_READING].count <= 1)
        readahead_tend(&reads->disk);
}
