#include "member/clients/backup.h"

#include <stdlib.h>

#include "common/base/snapshot.h"

/* A piece stops growing here, so that serving it does not hold up commits. */
#define RING_PIECE_BYTES (128 * KIB)
#define DISK_PIECE_BYTES (512 * KIB) /* whose records the disk thread checks */

/* A client that has asked nothing for this long no longer keeps segments from being trimmed. */
#define HOLD_NS (60 * SECOND)

struct log_hold backups_hold(const struct backups *backups)
{
    struct log_hold hold = NO_HOLD;
    FOR_SESSIONS (session, backups->sessions, SESSIONS_BACKING_UP) {
        if (backups->context->now_ns < session->backup.hold_until_ns)
            hold.position = min_u64(hold.position, session->backup.hold_position);
    }
    return hold;
}

static void hold_from(const struct backups *backups, struct backup_request *backup,
                      struct log_point at)
{
    backup->hold_position = at.position;
    backup->hold_until_ns = backups->context->now_ns + HOLD_NS;
}

static void answer(struct member_session *session, enum reply_status status, const void *payload,
                   size_t length)
{
    struct reply reply = {.length = (uint32_t)length,
                          .kind = REPLY_BACKUP,
                          .status = status,
                          .tag = session->backup.tag};
    session->backup.waiting = false;
    session_reply(session, &reply, payload);
}

static void refuse(struct member_session *session, enum reply_status status)
{
    answer(session, status, NULL, 0);
}

/* Whether a record is known to begin where the client says, so that a bad one means damage. */
static bool is_at_known_point(const struct log *log, const struct backup_request *backup)
{
    const struct log_point *from = &backup->order.from;
    return (backup->has_cursor && backup->cuts == log->cuts &&
            memcmp(from, &backup->cursor, sizeof *from) == 0) ||
           (backup->snapshot_id != 0 && backup->allowed.is_committed &&
            backup->allowed.cuts == log->cuts &&
            memcmp(from, &backup->allowed.from, sizeof *from) == 0);
}

static void move_cursor(const struct backups *backups, struct backup_request *backup,
                        struct log_point to, bool is_known)
{
    backup->has_cursor = is_known;
    backup->cursor = to;
    backup->cuts = backups->context->log->cuts;
    hold_from(backups, backup, to);
}

static struct backup_order order_in(struct slice payload)
{
    struct backup_order order = {0};
    if (slice_length(payload) >= sizeof order)
        slice_copy(&order, slice_part(payload, 0, sizeof order));
    snapshot_pin(&order);
    return order;
}

bool backup_starts(const struct request *request, struct slice payload)
{
    uint64_t step = order_in(payload).step;
    return request->backup.snapshot_id == 0 &&
           (step == BACKUP_DESCRIBE || step == BACKUP_DESCRIBE_STALE);
}

/* An application's, in any registry that is still known. All zeros if there is none. */
static struct snapshot_extent find_snapshot(const struct log *log, uint64_t id)
{
    const struct registries *registries = &log->history.registries;
    for (size_t version = registries->count; version > 0; version--) {
        const struct registry *registry = &registries->versions[version - 1].registry;
        for (size_t i = 0; i < registry->count; i++) {
            const struct machine *machine = &registry->machines[i];
            if (machine->number != 0 && machine->snapshot_id == id)
                return (struct snapshot_extent){
                    id, machine->from, machine->snapshot_end,
                    registries->versions[version - 1].end <= log->commit.position, log->cuts};
        }
    }
    return (struct snapshot_extent){0};
}

/* The registry that names a snapshot comes after its end, so a member may have yet to get it. */
static enum reply_status check_snapshot_order(const struct context *context,
                                              struct backup_request *backup)
{
    const struct backup_order *order = &backup->order;
    if (order->step != BACKUP_RECORDS)
        return REPLY_INVALID;
    if (backup->allowed.id != backup->snapshot_id)
        backup->allowed = find_snapshot(context->log, backup->snapshot_id);
    if (backup->allowed.id == 0)
        return context->log->history.proposal_end <= order->end.position ? REPLY_UNAVAILABLE
                                                                         : REPLY_TRIMMED;
    return order->from.position >= backup->allowed.from.position &&
                   order->end.position <= backup->allowed.end
               ? REPLY_OK
               : REPLY_INVALID;
}

static enum reply_status check_order(const struct context *context, struct backup_request *backup)
{
    if (backup->order.step < BACKUP_DESCRIBE || backup->order.step > BACKUP_RECORDS)
        return REPLY_INVALID;
    return backup->snapshot_id != 0 ? check_snapshot_order(context, backup) : REPLY_OK;
}

void backup_begin(struct backups *backups, struct member_session *session,
                  const struct request *request, struct slice payload)
{
    struct backup_request *backup = &session->backup;
    backup->has_disk = false;
    backup->waiting = true;
    backup->tag = request->sequence;
    backup->damage = (struct damage_wait){0};
    backup->order = order_in(payload);
    backup->snapshot_id = request->backup.snapshot_id;
    replica_follow(backups->context->replica);
    enum reply_status status = check_order(backups->context, backup);
    if (status != REPLY_OK)
        refuse(session, status);
    session_join(session, SESSIONS_BACKING_UP);
    context_ready(backups->context, WORK_BACKUPS);
}

/* A follower may not know yet of a trim that the leader has acknowledged. */
static uint64_t oldest_wanted(const struct log *log, const struct backup_order *order)
{
    return max_u64(log_oldest_index(log), min_u64(order->oldest_index, log->commit.index + 1));
}

/* With no leader, acknowledged entries may lie beyond the commit that this member knows of. */
static struct log_point backup_end(const struct backups *backups, const struct backup_order *order)
{
    bool to_tail = order->step == BACKUP_DESCRIBE_STALE && backups->context->leader_epoch == 0;
    return to_tail ? backups->context->log->tail : backups->context->log->commit;
}

static struct backup_head make_head(const struct backups *backups, const struct backup_order *order,
                                    struct log_point first)
{
    const struct log *log = backups->context->log;
    struct span span = history_span_before(&log->history, first.position);
    return (struct backup_head){
        .magic = BACKUP_MAGIC,
        .version = BACKUP_VERSION,
        .cluster_id = log->history.cluster_id,
        .first = first,
        .commit = log->commit,
        .end = backup_end(backups, order),
        .span_epoch = span.epoch,
        .span_start = span.start,
        .oldest_index = oldest_wanted(log, order),
        .ceiling = replica_status(backups->context->replica).ceiling,
        .member = (uint64_t)backups->context->settings.self,
        .span_stamp = span.stamp,
        .recovery = {span.recovery.era, span.recovery.epoch, span.recovery.position,
                     span.recovery.index, span.recovery.configuration_version,
                     span.recovery.previous_era},
        .level = (uint32_t)history_level(&log->history, log->commit.position),
        .lacks_registry = log_lacks_registry(log),
    };
}

static void answer_head(struct backups *backups, struct member_session *session,
                        struct log_point first)
{
    struct backup_head head = make_head(backups, &session->backup.order, first);
    size_t length = 0;
    void *table = replica_encode_producers(backups->context->replica, head.end, &length);
    uint8_t *payload = table != NULL ? malloc(sizeof head + length) : NULL;
    if (payload != NULL) {
        head.producers_bytes = length;
        head.producers_checksum = checksum_of(table, length, 0);
        memcpy(payload, &head, sizeof head);
        memcpy(payload + sizeof head, table, length);
        move_cursor(backups, &session->backup, first, true);
        answer(session, REPLY_OK, payload, sizeof head + length);
    } else {
        refuse(session, REPLY_UNAVAILABLE);
    }
    free(payload);
    free(table);
}

/* Moves that snapshot's chunks to the front of the checked records, and gives their length. */
static size_t keep_chunks(uint8_t *records, size_t length, uint64_t snapshot_id)
{
    size_t kept = 0;
    struct record record;
    for (size_t at = 0; at < length; at += record_size(record.length)) {
        memcpy(&record, records + at, sizeof record);
        if (record.kind != RECORD_CHUNK || record.producer != snapshot_id)
            continue;
        memmove(records + kept, records + at, record_size(record.length));
        kept += record_size(record.length);
    }
    return kept;
}

/* The records from the order's point to `end` have been checked, and are in the buffer. */
static void answer_piece(struct backups *backups, struct member_session *session,
                         struct log_point end)
{
    struct log_point from = session->backup.order.from;
    size_t length = end.position - from.position;
    if (length == 0) {
        refuse(session, REPLY_INVALID);
        return;
    }
    uint8_t *records = backups->reader.buffer;
    if (session->backup.snapshot_id != 0)
        length = keep_chunks(records, length, session->backup.snapshot_id);
    struct backup_piece piece = {end, checksum_of(records, length, from.chain)};
    memcpy(records - sizeof piece, &piece, sizeof piece);
    /* A writer's payload can pass for a record, so only an admin's own starting point counts. */
    move_cursor(backups, &session->backup, end,
                session->backup.snapshot_id == 0 ||
                    is_at_known_point(backups->context->log, &session->backup));
    answer(session, REPLY_OK, records - sizeof piece, sizeof piece + length);
}

static void start_disk(struct backups *backups, struct member_session *session,
                       struct read_order order, bool is_proven)
{
    hold_from(backups, &session->backup, order.from);
    session->backup.has_disk = true;
    reader_start(&backups->reader, order, is_proven);
}

static void serve_head(struct backups *backups, struct member_session *session)
{
    const struct log *log = backups->context->log;
    const struct backup_order *order = &session->backup.order;
    uint64_t before =
        min_u64(log_stored(log).index, registry_hold(log_committed_registry(log)).index);
    const struct machine *copies = log_carried(log);
    uint64_t index = min_u64(
        max_u64(oldest_wanted(log, order), copies != NULL ? copies->next_index : 0), before + 1);
    if (log->commit.index < order->end.index || log->commit.position < order->end.position ||
        backup_end(backups, order).position == 0)
        refuse(session, REPLY_UNAVAILABLE);
    else if (index <= log->first.index + 1 || log_lacks_registry(log))
        answer_head(backups, session, log->first);
    else
        start_disk(backups, session, (struct read_order){.seek_index = index, .from = log->first},
                   true);
}

/*
 * Past the last entry, a seek ends at the store's tail, which may be uncommitted or void. And it
 * passes over snapshots and commands.
 */
static struct log_point safe_start(const struct log *log, struct log_point found)
{
    struct log_point safe = log_stored(log);
    if (log->commit.position < safe.position)
        safe = log->commit;
    const struct registry *registry = log_committed_registry(log);
    for (size_t i = 0; i < registry->count; i++) {
        if (registry->machines[i].from.position < safe.position)
            safe = registry->machines[i].from;
    }
    struct log_point first = found.position < safe.position ? found : safe;
    return first.position < log->first.position ? log->first : first;
}

static void take_result(struct backups *backups, struct member_session *session)
{
    const struct disk_job *job = &backups->reader.job;
    bool is_seek = job->read.seek_index != 0;
    if (job->result == STORE_OK && is_seek)
        answer_head(backups, session, safe_start(backups->context->log, job->read.from));
    else if (job->result == STORE_OK)
        answer_piece(backups, session, job->read.end);
    else if (job->result == STORE_TRIMMED && !is_seek)
        refuse(session, REPLY_TRIMMED);
    else if (!backups->reader.is_proven)
        refuse(session, REPLY_INVALID);
    else if (job->result == STORE_DAMAGED &&
             damage_wait_is_over(&session->backup.damage, backups->context))
        refuse(session, REPLY_DAMAGED);
}

/* After a cut the request is served afresh. */
void backups_read_done(void *owner, struct log_reader *reader)
{
    struct backups *backups = owner;
    context_ready(backups->context, WORK_BACKUPS);
    FOR_SESSIONS (session, backups->sessions, SESSIONS_BACKING_UP) {
        if (session->backup.has_disk && reader_is_current(reader))
            take_result(backups, session);
        session->backup.has_disk = false;
    }
}

static struct log_point copy_from_ring(struct backups *backups, struct log_point from,
                                       uint64_t limit)
{
    const struct log *log = backups->context->log;
    struct cursor cursor =
        cursor_in_ring(&log->ring, from, min_u64(limit, from.position + log->write_span));
    while (cursor.at.position - from.position < RING_PIECE_BYTES && cursor_check(&cursor))
        cursor_advance(&cursor);
    ring_read(&log->ring, from.position, backups->reader.buffer,
              cursor.at.position - from.position);
    return cursor.at;
}

/* These need not be known here to be committed: the client checks where their chain ends. */
static void serve_records(struct backups *backups, struct member_session *session)
{
    const struct log *log = backups->context->log;
    struct log_point from = session->backup.order.from;
    uint64_t limit = min_u64(session->backup.order.end.position, log->tail.position);
    if (from.position < log->first.position) {
        refuse(session, REPLY_TRIMMED);
    } else if (from.position >= limit) {
        refuse(session, REPLY_UNAVAILABLE);
    } else if (from.position >= replica_ring_start(backups->context->replica)) {
        answer_piece(backups, session, copy_from_ring(backups, from, limit));
    } else {
        limit = min_u64(limit, log_stored(log).position);
        struct read_order order = {.from = from, .limit = limit, .usual_bytes = DISK_PIECE_BYTES};
        start_disk(backups, session, order, is_at_known_point(log, &session->backup));
    }
}

bool backups_tend(struct backups *backups)
{
    const struct context *context = backups->context;
    FOR_SESSIONS (session, backups->sessions, SESSIONS_BACKING_UP) {
        const struct backup_request *backup = &session->backup;
        if (!backup->waiting && context->now_ns >= backup->hold_until_ns)
            session_leave(session, SESSIONS_BACKING_UP);
        if (!backup->waiting || backups->reader.job.busy ||
            context->now_ns < backup->damage.retry_at_ns || context->stop == STOP_SEALING)
            continue;
        if (backup->order.step == BACKUP_RECORDS)
            serve_records(backups, session);
        else
            serve_head(backups, session);
    }
    return backups->sessions->sets[SESSIONS_BACKING_UP].count > 0;
}
