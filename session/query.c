#include "session/query.h"

#include "common/base/snapshot.h"
#include "common/wire/backup.h"
#include "common/wire/users.h"

void query_start(struct query *query, struct request request, const void *payload, void *answer)
{
    request.sequence = query->request.sequence + 1;
    query->request = request;
    query->payload = payload;
    query->answer = answer;
    query->replaces |= query->state == QUERY_SENT;
    query->state = QUERY_WANTED;
}

void query_send(struct query *query, struct link *link)
{
    if (link->ring.bytes == NULL)
        query->request.flags &= (uint16_t)~REQUEST_HAS_RING;
    queue_put(&link->requests, &query->request, sizeof query->request);
    if (query->request.length > 0)
        queue_put(&link->requests, query->payload, query->request.length);
    link_publish(link);
    query->state = QUERY_SENT;
}

void query_lose(struct query *query, struct failure failure)
{
    query->replaces = false;
    if (query->state != QUERY_SENT)
        return;
    query->state = query_may_move(query) ? QUERY_WANTED : QUERY_LOST;
    query->loss = failure;
}

/* A newer member may send more than we know of. */
static bool copy_report(void *report, size_t size, struct slice payload)
{
    if (slice_length(payload) < size)
        return false;
    payload.length[0] = min_u64(payload.length[0], size);
    payload.length[1] = size - payload.length[0];
    slice_copy(report, payload);
    return true;
}

static bool take_verdicts(struct query *query, const struct reply *reply, struct slice payload)
{
    struct verify_report *report = query->answer;
    if (reply->kind != REPLY_VERIFY)
        return false;
    if (reply->status != REPLY_OK)
        return reply->status == REPLY_UNAVAILABLE;
    return copy_report(report, sizeof *report, payload) && report->member_count <= MAX_MEMBERS;
}

static bool is_recovery_reply(const struct reply *reply)
{
    if (reply->kind != REPLY_RECOVER)
        return false;
    if (reply->status != REPLY_OK)
        return reply->status == REPLY_INVALID || reply->status == REPLY_UNAVAILABLE ||
               reply->status == REPLY_REFUSED || reply->status == REPLY_DAMAGED;
    return reply->value < MAX_MEMBERS;
}

static bool is_fault_reply(const struct reply *reply)
{
    return reply->kind == REPLY_FAULT &&
           (reply->status == REPLY_OK || reply->status == REPLY_INVALID);
}

static bool is_secret_reply(const struct reply *reply)
{
    return reply->kind == REPLY_SECRET &&
           (reply->status == REPLY_OK || reply->status == REPLY_UNAVAILABLE ||
            reply->status == REPLY_INVALID);
}

bool query_read_status(struct status_report *report, const struct reply *reply,
                       struct slice payload)
{
    size_t size = slice_length(payload) < sizeof *report ? SHORTEST_STATUS_BYTES : sizeof *report;
    if (reply->kind != REPLY_STATUS || reply->status != REPLY_OK ||
        !copy_report(report, size, payload))
        return false;
    memset((uint8_t *)report + size, 0, sizeof *report - size);
    report->holder[sizeof report->holder - 1] = '\0';
    report->fabric[sizeof report->fabric - 1] = '\0';
    report->durability[sizeof report->durability - 1] = '\0';
    report->fabric_details[sizeof report->fabric_details - 1] = '\0';
    report->trouble[sizeof report->trouble - 1] = '\0';
    for (int i = 0; i < MAX_MEMBERS; i++)
        report->configuration.seats[i].address[SEAT_ADDRESS_BYTES - 1] = '\0';
    return report->member_count <= MAX_MEMBERS &&
           report->configuration.members < member_bit(MAX_MEMBERS);
}

static bool entries_are_whole(const uint8_t *bytes, uint64_t length, uint64_t count)
{
    uint64_t offset = 0;
    for (; count > 0; count--) {
        struct entry_header header;
        if (offset + sizeof header > length)
            return false;
        memcpy(&header, bytes + offset, sizeof header);
        if (header.length > MAX_ENTRY_BYTES)
            return false;
        offset += sizeof header + align8(header.length);
    }
    return offset == align8(length);
}

static bool take_entries(struct query *query, const struct reply *reply, struct slice payload)
{
    const struct request *request = &query->request;
    if (reply->kind != REPLY_READ || reply->tag != request->sequence)
        return false;
    if (reply->status == REPLY_TRIMMED)
        return reply->value > request->read.first;
    if (reply->status != REPLY_OK)
        return reply->status == REPLY_DAMAGED || reply->status == REPLY_REPLACED ||
               reply->status == REPLY_OUTDATED || reply->status == REPLY_FORKED;
    if (reply->count == 0)
        return (request->flags & REQUEST_NO_WAIT) != 0;
    if (reply->value != request->read.first || reply->length > READ_REPLY_BYTES)
        return false;
    slice_copy(query->answer, payload);
    return entries_are_whole(query->answer, reply->length, reply->count);
}

static bool take_backup(struct query *query, const struct reply *reply, struct slice payload)
{
    if (reply->kind != REPLY_BACKUP || reply->tag != query->request.sequence ||
        reply->length > BACKUP_REPLY_BYTES)
        return false;
    slice_copy(query->answer, payload);
    return true;
}

/* Whoever asked checks what is in it. */
static bool take_lookup(struct query *query, const struct reply *reply, struct slice payload)
{
    if (reply->kind != REPLY_LOOKUP || reply->tag != query->request.sequence)
        return false;
    if (reply->status != REPLY_OK)
        return true;
    if (query->request.lookup.subject == LOOKUP_MACHINES)
        return copy_report(query->answer, sizeof(struct machines_report), payload);
    if (query->request.lookup.subject == LOOKUP_USERS)
        return copy_report(query->answer, sizeof(struct users_report), payload);
    if (reply->length < sizeof(struct kv_answer) || reply->length > KV_MAX_ANSWER_BYTES)
        return false;
    slice_copy(query->answer, payload);
    return true;
}

static bool take_payload(struct query *query, const struct reply *reply, struct slice payload)
{
    if (reply->status == REPLY_DENIED)
        return reply->kind == reply_kind_for(query->request.kind) &&
               reply->tag == query->request.sequence;
    switch (query->request.kind) {
    case REQUEST_STATUS:
        return query_read_status(query->answer, reply, payload);
    case REQUEST_BACKUP:
        return take_backup(query, reply, payload);
    case REQUEST_LOOKUP:
        return take_lookup(query, reply, payload);
    case REQUEST_VERIFY:
        return take_verdicts(query, reply, payload);
    case REQUEST_RECOVER:
        return is_recovery_reply(reply);
    case REQUEST_FAULT:
        return is_fault_reply(reply);
    case REQUEST_SECRET:
        return is_secret_reply(reply);
    default:
        return take_entries(query, reply, payload);
    }
}

static bool take_extent(const struct query *query, const struct reply *reply, struct slice payload,
                        struct ring_extent *extent)
{
    const struct request *request = &query->request;
    return request->kind == REQUEST_READ && (request->flags & REQUEST_HAS_RING) != 0 &&
           reply->tag == request->sequence && reply->status == REPLY_OK && reply->count > 0 &&
           reply->value == request->read.first && copy_report(extent, sizeof *extent, payload) &&
           extent->from.index < reply->value &&
           extent->to.index == reply->value + reply->count - 1 &&
           extent->to.position - extent->from.position <= READ_REPLY_BYTES;
}

/* False if the ring no longer has those records. */
static bool copy_extent(struct query *query, const struct ring *ring, struct ring_extent extent)
{
    uint64_t length = extent.to.position - extent.from.position;
    if (length > ring->size)
        return false;
    ring_read(ring, extent.from.position, query->answer, length);
    snapshot_pin(query->answer);
    struct log_point end = cursor_checked_end(cursor_in_bytes(query->answer, length, extent.from));
    query->unwanted = query->request.read.first - extent.from.index - 1;
    return point_is_same(end, extent.to) && end.index == extent.to.index;
}

bool query_take_reply(struct query *query, struct link *link, const struct reply *reply,
                      struct slice payload)
{
    bool is_in_ring = reply->kind == REPLY_READ_IN_RING;
    if (query->replaces &&
        (reply->kind == REPLY_READ || is_in_ring || reply->kind == REPLY_LOOKUP) &&
        reply->tag < query->request.sequence)
        return true;
    struct ring_extent extent;
    if (query->state != QUERY_SENT || !(is_in_ring ? take_extent(query, reply, payload, &extent)
                                                   : take_payload(query, reply, payload)))
        return false;
    query->replaces = false;
    if (is_in_ring)
        link->ring_misses = copy_extent(query, &link->ring, extent) ? 0 : link->ring_misses + 1;
    if (is_in_ring && link->ring_misses > 0) {
        query->request.flags &= (uint16_t)~REQUEST_HAS_RING;
        query->state = QUERY_WANTED;
        return true;
    }
    query->reply = *reply;
    query->member = link->member;
    query->state = QUERY_ANSWERED;
    return true;
}
