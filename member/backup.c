#include <stdlib.h>

#include "member/state.h"

/* A piece stops growing here, so that serving it does not hold up commits. */
#define RING_PIECE_BYTES (128 * KIB)
#define DISK_PIECE_BYTES (512 * KIB) /* whose records the disk thread checks */

/* A client that has asked nothing for this long no longer keeps segments from being trimmed. */
#define HOLD_NS (60 * SECOND)

static struct log_point point_in(struct backup_point point)
{
    return (struct log_point){point.position, point.index, point.chain};
}

static struct backup_point point_out(struct log_point point)
{
    return (struct backup_point){point.position, point.index, point.chain};
}

void backup_forget(struct member *node, const struct member_session *session)
{
    if (node->exporter.session == session)
        node->exporter.session = NULL;
}

uint64_t backup_hold(const struct member *node)
{
    uint64_t index = UINT64_MAX;
    for (size_t i = 0; i < node->session_count && !node->disk.full; i++) {
        const struct backup_request *backup = &node->sessions[i]->backup;
        if (node_now(node) < backup->hold_until_ns)
            index = min_u64(index, backup->hold_index);
    }
    return index;
}

static void hold_from(const struct member *node, struct backup_request *backup, struct log_point at)
{
    backup->hold_index = at.index;
    backup->hold_until_ns = node_now(node) + HOLD_NS;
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

static void move_cursor(const struct member *node, struct backup_request *backup,
                        struct log_point to)
{
    backup->has_cursor = true;
    backup->cursor = to;
    backup->cuts = node->replica.log.cuts;
    hold_from(node, backup, to);
}

void backup_begin(struct member *node, struct member_session *session,
                  const struct request *request, struct slice payload)
{
    struct backup_request *backup = &session->backup;
    backup_forget(node, session);
    backup->waiting = true;
    backup->tag = request->sequence;
    backup->retry_at_ns = backup->damaged_since_ns = 0;
    backup->order.step = 0;
    if (slice_length(payload) >= sizeof backup->order)
        slice_copy(&backup->order, slice_part(payload, 0, sizeof backup->order));
    if (backup->order.step < BACKUP_DESCRIBE || backup->order.step > BACKUP_RECORDS)
        refuse(session, REPLY_INVALID);
    replica_follow(&node->replica);
}

/* A follower may not know yet of a trim that the leader has acknowledged. */
static uint64_t oldest_wanted(const struct log *log, const struct backup_order *order)
{
    return max_u64(log_oldest_index(log), min_u64(order->oldest_index, log->commit.index + 1));
}

/* With no leader, acknowledged entries may lie beyond the commit that this member knows of. */
static struct log_point backup_end(const struct member *node, const struct backup_order *order)
{
    bool to_tail = order->step == BACKUP_DESCRIBE_STALE && node->steering.leader_epoch == 0;
    return to_tail ? node->replica.log.tail : node->replica.log.commit;
}

static struct backup_head make_head(const struct member *node, const struct backup_order *order,
                                    struct log_point first)
{
    const struct log *log = &node->replica.log;
    struct span span = history_span_before(&log->history, first.position);
    return (struct backup_head){
        .magic = BACKUP_MAGIC,
        .version = BACKUP_VERSION,
        .cluster_id = log->history.cluster_id,
        .first = point_out(first),
        .commit = point_out(log->commit),
        .end = point_out(backup_end(node, order)),
        .span_epoch = span.epoch,
        .span_start = point_out(span.start),
        .oldest_index = oldest_wanted(log, order),
        .ceiling = node->replica.ceiling,
        .member = (uint64_t)node->settings.self,
        .span_stamp = span.stamp,
        .recovery = {span.recovery.era, span.recovery.epoch, span.recovery.position,
                     span.recovery.index, span.recovery.configuration_version,
                     span.recovery.previous_era},
        .level = history_level(&log->history, log->commit.position),
    };
}

static void answer_head(struct member *node, struct member_session *session, struct log_point first)
{
    struct backup_head head = make_head(node, &session->backup.order, first);
    size_t length = 0;
    struct log *log = &node->replica.log;
    void *table =
        head.end.index == log->tail.index
            ? table_encode(&log->producers.tail, log->producers.origin, point_in(head.end), &length)
            : producers_encode(&log->producers, point_in(head.end), &length);
    uint8_t *payload = table != NULL ? malloc(sizeof head + length) : NULL;
    if (payload != NULL) {
        head.producers_bytes = length;
        head.producers_checksum = checksum_of(table, length, 0);
        memcpy(payload, &head, sizeof head);
        memcpy(payload + sizeof head, table, length);
        move_cursor(node, &session->backup, first);
        answer(session, REPLY_OK, payload, sizeof head + length);
    } else {
        refuse(session, REPLY_UNAVAILABLE);
    }
    free(payload);
    free(table);
}

static uint8_t *records_of(const struct member *node)
{
    return node->exporter.buffer + sizeof(struct backup_piece);
}

/* The records from the order's point to `end` have been checked, and are in the buffer. */
static void answer_piece(struct member *node, struct member_session *session, struct log_point end)
{
    struct backup_point from = session->backup.order.from;
    size_t length = end.position - from.position;
    if (length == 0) {
        refuse(session, REPLY_INVALID);
        return;
    }
    struct backup_piece piece = {point_out(end), checksum_of(records_of(node), length, from.chain)};
    memcpy(node->exporter.buffer, &piece, sizeof piece);
    move_cursor(node, &session->backup, end);
    answer(session, REPLY_OK, node->exporter.buffer, sizeof piece + length);
}

/* The session that is to get the job's result. After a cut it has none, and is served afresh. */
static struct member_session *claim_result(struct member *node)
{
    struct member_session *session = node->exporter.session;
    node->exporter.session = NULL;
    return node->exporter.cuts == node->replica.log.cuts ? session : NULL;
}

static void submit(struct member *node, struct member_session *session, struct read_order read,
                   void (*done)(struct member *node, struct disk_job *job))
{
    struct exporter *exporter = &node->exporter;
    read.buffer = records_of(node);
    read.capacity = node->replica.log.write_span;
    exporter->job.read = read;
    exporter->session = session;
    exporter->cuts = node->replica.log.cuts;
    job_submit(node, &exporter->job, JOB_READ, done);
}

/* Damage is mended from a peer meanwhile, so the client hears of it only if that takes long. */
static void take_damage(struct member *node, struct member_session *session, struct log_point at)
{
    struct backup_request *backup = &session->backup;
    repair_damage_at(node, at);
    backup->retry_at_ns = node_now(node) + node->settings.heartbeat_ns;
    if (backup->damaged_since_ns == 0)
        backup->damaged_since_ns = node_now(node);
    if (node_now(node) - backup->damaged_since_ns >= steer_patience_ns(node) / 2)
        refuse(session, REPLY_DAMAGED);
}

static void seek_done(struct member *node, struct disk_job *job)
{
    const struct log *log = &node->replica.log;
    struct member_session *session = claim_result(node);
    if (session == NULL)
        return;
    /* Past the last entry, a seek ends at the store's tail, which may be uncommitted or void. */
    struct log_point safe = log_stored(log);
    if (log->commit.position < safe.position)
        safe = log->commit;
    struct log_point first = job->read.from.position < safe.position ? job->read.from : safe;
    if (job->result == STORE_DAMAGED)
        take_damage(node, session, job->read.from);
    else if (job->result == STORE_OK)
        answer_head(node, session, first.position < log->first.position ? log->first : first);
}

static void serve_head(struct member *node, struct member_session *session)
{
    const struct log *log = &node->replica.log;
    const struct backup_order *order = &session->backup.order;
    uint64_t index = min_u64(oldest_wanted(log, order), log_stored(log).index + 1);
    if (log->commit.index < order->end.index || backup_end(node, order).position == 0) {
        refuse(session, REPLY_UNAVAILABLE);
    } else if (index <= log->first.index + 1) {
        answer_head(node, session, log->first);
    } else {
        hold_from(node, &session->backup, log->first);
        submit(node, session, (struct read_order){.seek_index = index, .from = log->first},
               seek_done);
    }
}

static bool is_at_cursor(const struct log *log, const struct backup_request *backup)
{
    struct log_point from = point_in(backup->order.from);
    return backup->has_cursor && backup->cuts == log->cuts &&
           memcmp(&from, &backup->cursor, sizeof from) == 0;
}

static void read_done(struct member *node, struct disk_job *job)
{
    struct member_session *session = claim_result(node);
    if (session == NULL)
        return;
    if (job->result == STORE_OK)
        answer_piece(node, session, job->read.end);
    else if (job->result == STORE_TRIMMED)
        refuse(session, REPLY_TRIMMED);
    else if (is_at_cursor(&node->replica.log, &session->backup))
        take_damage(node, session, job->read.from);
    else
        refuse(session, REPLY_INVALID);
}

static struct log_point copy_from_ring(struct member *node, struct log_point from, uint64_t limit)
{
    const struct log *log = &node->replica.log;
    struct log_point at = from;
    struct record record;
    while (at.position - from.position < RING_PIECE_BYTES) {
        uint64_t copied = at.position - from.position;
        if (!record_check(&log->ring, at, min_u64(limit - at.position, log->write_span - copied),
                          &record))
            break;
        at = point_after(at, &record);
    }
    ring_read(&log->ring, from.position, records_of(node), at.position - from.position);
    return at;
}

/* These need not be known here to be committed: the client checks where their chain ends. */
static void serve_records(struct member *node, struct member_session *session)
{
    const struct log *log = &node->replica.log;
    struct log_point from = point_in(session->backup.order.from);
    uint64_t limit = min_u64(session->backup.order.end.position, log->tail.position);
    if (from.position < log->first.position) {
        refuse(session, REPLY_TRIMMED);
    } else if (from.position >= limit) {
        refuse(session, REPLY_UNAVAILABLE);
    } else if (from.position >= replica_ring_start(&node->replica)) {
        answer_piece(node, session, copy_from_ring(node, from, limit));
    } else {
        hold_from(node, &session->backup, from);
        limit = min_u64(limit, log_stored(log).position);
        submit(node, session,
               (struct read_order){.from = from, .limit = limit, .usual_bytes = DISK_PIECE_BYTES},
               read_done);
    }
}

void backup_serve(struct member *node, struct member_session *session)
{
    if (node->exporter.job.busy || node_now(node) < session->backup.retry_at_ns ||
        node->life != MEMBER_RUNNING || node->disk.sealing)
        return;
    if (session->backup.order.step == BACKUP_RECORDS)
        serve_records(node, session);
    else
        serve_head(node, session);
}
