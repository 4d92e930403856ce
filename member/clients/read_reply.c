#include "member/clients/read_reply.h"

#include "consensus/lineage.h"

/* To gain on the log, a reader may have this many times what has committed since its last reply. */
#define GAIN 4

/* The search for its first entry stops here, and goes on in the next step. */
#define WALK_BYTES (2 * MIB)

static uint64_t allowance(const struct member_session *session)
{
    uint64_t bytes = atomic_load_explicit(&session->page->read_allowance, memory_order_relaxed);
    return bytes != 0 ? bytes : UINT64_MAX;
}

bool reply_lacks_allowance(const struct member_session *session)
{
    return session->read.wants != 0 && session->read.wants > allowance(session);
}

void reply_show_wants(struct member_session *session, uint64_t bytes)
{
    if (session->read.wants == bytes)
        return;
    session->read.wants = bytes;
    atomic_store_explicit(&session->page->read_wants, bytes, memory_order_relaxed);
    session_join(session, SESSIONS_UNPUBLISHED);
    session_on_doorbell(session); /* polling is what notices a higher allowance */
}

static struct reply begin_reply(const struct log *log, const struct read_request *read,
                                uint64_t index)
{
    return (struct reply){.kind = REPLY_READ,
                          .value = index,
                          .tag = read->tag,
                          .era = lineage_era_of(log, index),
                          .lineage = lineage_of(log)};
}

void reply_with_status(const struct context *context, struct member_session *session,
                       enum reply_status status, uint64_t value)
{
    struct reply reply = begin_reply(context->log, &session->read, value);
    reply.status = status;
    session_leave(session, SESSIONS_READING);
    session_leave(session, SESSIONS_FOLLOWING);
    reply_show_wants(session, 0);
    session_reply(session, &reply, NULL);
}

/* A reply of `count` entries is in the queue. */
static void end_read(const struct log *log, struct member_session *session, uint64_t count)
{
    uint64_t next = session->read.from + count;
    session->read.tail_at = next > log->commit.index ? next : 0;
    session->read.commit = log->commit.position;
    session_join(session, SESSIONS_UNPUBLISHED);
    session_leave(session, SESSIONS_READING);
    reply_show_wants(session, 0);
}

/* False if the reply is complete without it. */
static bool put_entry(struct reply_draft *draft, const struct record *record, uint32_t flags,
                      struct slice bytes)
{
    struct queue *replies = &draft->session->replies;
    struct reply *reply = &draft->reply;
    struct entry_header header = {(uint32_t)slice_length(bytes),
                                  flags & (ENTRY_FIELDS | ENTRY_MACHINE), record->epoch,
                                  record->producer, record->sequence};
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

/* Puts the wanted entries of a record that begins with `first`. False if some were left out. */
static bool put_record(struct reply_draft *draft, uint64_t first, const struct record *record,
                       struct slice payload)
{
    struct read_request *read = &draft->session->read;
    if (!record_has_entries(record) || record->index < read->from)
        return true;
    if (record->kind == RECORD_ENTRY)
        return put_entry(draft, record, record->flags, payload);

    size_t at = 0;
    for (uint64_t index = first; index <= record->index; index++) {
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

struct reply_draft reply_begin(const struct context *context, struct member_session *session)
{
    struct read_request *read = &session->read;
    struct reply_draft draft = {
        .session = session,
        .reply = begin_reply(context->log, read, read->from),
        .start = session->replies.position,
        .target = reply_target(context->log, read),
        .limit = sizeof(struct entry_header) + align8(context->settings.max_entry_bytes),
        .allowance = allowance(session),
    };
    session->replies.position += sizeof draft.reply;
    return draft;
}

static bool ends_era(const struct context *context, const struct reply_draft *draft, uint64_t next)
{
    return draft->reply.count > 0 && lineage_era_of(context->log, next) != draft->reply.era;
}

bool reply_add(const struct context *context, struct reply_draft *draft, uint64_t first,
               const struct record *record, struct slice payload)
{
    draft->is_cut_short =
        ends_era(context, draft, first) || !put_record(draft, first, record, payload);
    return !draft->is_cut_short;
}

bool reply_end(const struct context *context, const struct reply_draft *draft)
{
    struct member_session *session = draft->session;
    if (draft->reply.count > 0) {
        ring_write(&session->replies.ring, draft->start, &draft->reply, sizeof draft->reply);
        end_read(context->log, session, draft->reply.count);
        return true;
    }
    session->replies.position = draft->start;
    if (draft->wants != 0)
        reply_show_wants(session, draft->wants);
    else if (draft->is_cut_short)
        session_break(session, "it does not read its replies");
    return false;
}

HOT_LOOP bool reply_with_entries(struct context *context, struct member_session *session,
                                 struct cursor records)
{
    struct read_request *read = &session->read;
    struct reply_draft draft = reply_begin(context, session);
    const struct record *record = &records.record;
    records.at = read->cursor;
    records.end = min_u64(records.end, records.at.position + WALK_BYTES);
    while (cursor_load(&records)) {
        uint64_t first = records.at.index + 1;
        if (record->kind == RECORD_BATCH && record->index >= read->from)
            read->split =
                (struct log_point){.position = records.at.position, .index = record->index};
        if ((!record_has_entries(record) && ends_era(context, &draft, first)) ||
            !put_record(&draft, first, record, cursor_payload(&records)))
            break;
        cursor_advance(&records);
        read->cursor = records.at;
    }
    draft.is_cut_short = records.at.position < records.end;
    if (draft.reply.count == 0 && !draft.is_cut_short)
        context_ready(context, WORK_READS);
    return reply_end(context, &draft);
}

bool reply_with_extent(const struct context *context, struct member_session *session,
                       struct ring_extent extent)
{
    struct read_request *read = &session->read;
    struct reply reply = begin_reply(context->log, read, read->from);
    if (extent.to.index < read->from || lineage_era_of(context->log, extent.to.index) != reply.era)
        return false;
    reply.kind = REPLY_READ_IN_RING;
    reply.length = sizeof extent;
    reply.count = (uint32_t)(extent.to.index - read->from + 1);
    session_reply(session, &reply, &extent);
    read->cursor = extent.to;
    end_read(context->log, session, reply.count);
    return true;
}
