/*
 * Fetches the table of producers from a peer, for a member that cannot work it out from its log: it
 * has taken a checkpoint, a recovery has cut it back, or its saved table is lost.
 */
#include <stdlib.h>

#include "consensus/private/rules.h"

#define TIMEOUTS_FOR_CHUNK 4

/* No table is as large as this. */
#define MAX_TABLE_BYTES (16 * MIB)

struct table_request {
    struct message_head head;
    uint64_t id;
    uint64_t offset;
    uint64_t cluster_id;
    struct table_origin origin; /* of the table that the sender has */
    uint64_t least_index;       /* it cannot use one of an earlier point */
};

enum table_verdict {
    TABLE_CHUNK = 1, /* followed by the bytes from `offset` on */
    TABLE_NO_BETTER = 2,
    TABLE_NOT_NOW = 3,
};

struct table_reply {
    struct message_head head;
    uint64_t id;
    uint64_t offset;
    uint64_t verdict;
    uint64_t length;
    struct table_origin origin;
    struct log_point at;
    uint64_t epoch;
};

#define CHUNK_BYTES (MAX_MESSAGE_BYTES - sizeof(struct table_reply))

static uint64_t chunk_deadline_ns(const struct replica *replica)
{
    return replica->now_ns + TIMEOUTS_FOR_CHUNK * replica->timeout_ns;
}

static void release(struct table_copy *copy)
{
    free(copy->bytes);
    *copy = (struct table_copy){0};
}

static void end_loan(struct table_exchange *tables, int peer)
{
    release(&tables->lent[peer]);
    tables->borrowers = without_member(tables->borrowers, peer);
}

static enum table_verdict begin_loan(struct replica *replica, int peer,
                                     const struct table_request *request)
{
    struct log *log = &replica->log;
    struct table_copy *lent = &replica->tables.lent[peer];
    end_loan(&replica->tables, peer);
    if (!origin_is_better(log->producers.origin, request->origin))
        return TABLE_NO_BETTER;
    if (request->cluster_id != log->history.cluster_id || log->commit.index < request->least_index)
        return TABLE_NOT_NOW;
    size_t length = 0;
    lent->bytes = producers_encode(&log->producers, log->commit, &length);
    if (lent->bytes == NULL)
        return TABLE_NOT_NOW;
    lent->length = length;
    lent->origin = log->producers.origin;
    lent->at = log->commit;
    lent->epoch = history_span_before(&log->history, log->commit.position).epoch;
    replica->tables.borrowers |= member_bit(peer);
    return TABLE_CHUNK;
}

static void lend(struct replica *replica, int peer, const struct table_request *request)
{
    struct table_copy *lent = &replica->tables.lent[peer];
    enum table_verdict verdict = request->offset == 0 ? begin_loan(replica, peer, request)
                                 : request->offset < lent->length ? TABLE_CHUNK
                                                                  : TABLE_NOT_NOW;
    struct {
        struct table_reply reply;
        uint8_t bytes[CHUNK_BYTES];
    } message;
    message.reply = (struct table_reply){
        .head.kind = MESSAGE_PRODUCERS_REPLY,
        .id = request->id,
        .offset = request->offset,
        .verdict = verdict,
        .length = lent->length,
        .origin = lent->origin,
        .at = lent->at,
        .epoch = lent->epoch,
    };
    size_t chunk = 0;
    if (verdict == TABLE_CHUNK) {
        chunk = min_u64(lent->length - request->offset, CHUNK_BYTES);
        memcpy(message.bytes, lent->bytes + request->offset, chunk);
    }
    replica_send(replica, peer, &message, sizeof message.reply + chunk);
    lent->until_ns = chunk_deadline_ns(replica);
    if (request->offset + chunk >= lent->length)
        end_loan(&replica->tables, peer);
}

static void end_fetch(struct replica *replica)
{
    struct table_exchange *tables = &replica->tables;
    tables->fetching = false;
    tables->tried |= member_bit(tables->peer);
    release(&tables->fetched);
    replica->log.producers.hold_index = UINT64_MAX;
}

static void ask(struct replica *replica)
{
    struct table_exchange *tables = &replica->tables;
    const struct log *log = &replica->log;
    struct table_request request = {
        .head.kind = MESSAGE_PRODUCERS_REQUEST,
        .id = tables->fetch_id,
        .offset = tables->received,
        .cluster_id = log->history.cluster_id,
        .origin = tables->origin,
        .least_index = log->producers.settled_index,
    };
    tables->fetched.until_ns = chunk_deadline_ns(replica);
    if (!replica_send(replica, tables->peer, &request, sizeof request))
        end_fetch(replica);
}

/* Until the table has come, this member keeps the entries that it will have to add to it. */
static void begin_fetch(struct replica *replica, int peer)
{
    struct table_exchange *tables = &replica->tables;
    struct producers *producers = &replica->log.producers;
    tables->fetching = true;
    tables->peer = peer;
    tables->fetch_id++;
    tables->received = 0;
    producers->hold_index = producers->settled_index;
    ask(replica);
}

/* False unless the reply has the next bytes of the table that is being fetched. */
static bool take_chunk(struct replica *replica, const struct table_reply *reply, struct slice chunk)
{
    struct table_exchange *tables = &replica->tables;
    struct table_copy *fetched = &tables->fetched;
    if (reply->verdict != TABLE_CHUNK || reply->length > MAX_TABLE_BYTES ||
        slice_length(chunk) == 0)
        return false;
    if (tables->received == 0)
        *fetched = (struct table_copy){
            malloc(reply->length), reply->length, reply->origin, reply->at, reply->epoch, 0};
    if (fetched->bytes == NULL || slice_length(chunk) > fetched->length - tables->received)
        return false;
    slice_copy(fetched->bytes + tables->received, chunk);
    tables->received += slice_length(chunk);
    replica->log.producers.hold_index = fetched->at.index;
    return true;
}

static void take_reply(struct replica *replica, int peer, const struct table_reply *reply,
                       struct slice chunk)
{
    struct table_exchange *tables = &replica->tables;
    if (!tables->fetching || peer != tables->peer || reply->id != tables->fetch_id ||
        reply->offset != tables->received)
        return;
    if (reply->verdict == TABLE_NO_BETTER)
        tables->no_better |= member_bit(peer);
    if (!take_chunk(replica, reply, chunk))
        end_fetch(replica);
    else if (tables->received < tables->fetched.length)
        ask(replica);
    else
        tables->fetched.until_ns = replica->now_ns + patience_ns(replica->timeout_ns);
}

void tables_receive(struct replica *replica, int peer, const void *bytes, size_t length)
{
    union {
        struct message_head head;
        struct table_request request;
        struct table_reply reply;
    } in;
    if (!message_take(&in, sizeof in.head, bytes, length))
        return;
    if (in.head.kind == MESSAGE_PRODUCERS_REQUEST) {
        if (message_take(&in, sizeof in.request, bytes, length))
            lend(replica, peer, &in.request);
    } else if (message_take(&in, sizeof in.reply, bytes, length)) {
        take_reply(replica, peer, &in.reply,
                   slice_of((const uint8_t *)bytes + sizeof in.reply, length - sizeof in.reply));
    }
}

/* An epoch is led once, so logs that are in the same one at that point agree up to it. */
static void adopt(struct replica *replica)
{
    struct table_exchange *tables = &replica->tables;
    struct log *log = &replica->log;
    const struct table_copy *fetched = &tables->fetched;
    if (history_span_before(&log->history, fetched->at.position).epoch != fetched->epoch ||
        !origin_is_better(fetched->origin, log->producers.origin) ||
        !producers_adopt(&log->producers, fetched->at.index, fetched->bytes, fetched->length))
        return;
    replica->log.producers_owed = true;
    NOTE(replica, "took the table of producers from member %d, as of entry %ju", tables->peer,
         (uintmax_t)fetched->at.index);
}

static void tend_fetch(struct replica *replica)
{
    const struct table_exchange *tables = &replica->tables;
    bool is_ready = tables->received > 0 && tables->received == tables->fetched.length &&
                    replica->log.commit.position >= tables->fetched.at.position;
    if (is_ready && !MUTATED("table-never-fetched"))
        adopt(replica);
    if (is_ready || replica->now_ns >= tables->fetched.until_ns ||
        !has_member(view_live_peers(replica->view), tables->peer))
        end_fetch(replica);
}

static bool is_same_origin(struct table_origin a, struct table_origin b)
{
    return a.start == b.start && a.partial == b.partial;
}

/* What the peers said of another table says nothing of this one. */
static void notice_new_origin(struct replica *replica)
{
    struct table_exchange *tables = &replica->tables;
    struct table_origin origin = replica->log.producers.origin;
    if (is_same_origin(origin, tables->origin))
        return;
    if (tables->fetching)
        end_fetch(replica);
    tables->origin = origin;
    tables->no_better = tables->tried = 0;
}

/* Waiting any longer would only keep opaque ids out for ever. */
static void accept_loss(struct replica *replica)
{
    struct producers *producers = &replica->log.producers;
    producers->origin.partial = false;
    replica->log.producers_owed = true;
    NOTE(replica,
         "no member knows the producers of the entries up to %ju any more: they count as "
         "forgotten",
         (uintmax_t)producers->origin.start);
}

static uint16_t untried_peers(const struct replica *replica)
{
    return view_live_peers(replica->view) & ~replica->tables.tried;
}

/* A table that is usable, but did not begin with the log, is only compared now and then. */
static void look_for_better(struct replica *replica)
{
    struct table_exchange *tables = &replica->tables;
    uint16_t unheard = MUTATED("table-given-up-too-soon")
                           ? untried_peers(replica)
                           : replica_peers(replica) & ~tables->no_better;
    if (tables->origin.partial && unheard == 0) {
        accept_loss(replica);
        return;
    }
    if (untried_peers(replica) == 0 && replica->now_ns >= tables->next_round_ns)
        tables->tried = 0;
    int peer = next_member(untried_peers(replica), NO_MEMBER);
    if (peer == NO_MEMBER)
        return;
    tables->next_round_ns =
        replica->now_ns +
        (tables->origin.partial ? replica->timeout_ns : patience_ns(replica->timeout_ns));
    begin_fetch(replica, peer);
}

void tables_tend(struct replica *replica)
{
    struct table_exchange *tables = &replica->tables;
    FOR_MEMBERS (peer, tables->borrowers) {
        if (replica->now_ns >= tables->lent[peer].until_ns)
            end_loan(tables, peer);
    }
    if (tables->fetching)
        tend_fetch(replica);
    notice_new_origin(replica);
    if (!tables->fetching && tables->origin.start != 0)
        look_for_better(replica);
}

bool tables_await_better(const struct replica *replica)
{
    const struct table_exchange *tables = &replica->tables;
    struct table_origin origin = replica->log.producers.origin;
    return origin.partial && (!is_same_origin(origin, tables->origin) ||
                              (untried_peers(replica) & ~tables->no_better) != 0);
}

void tables_close(struct table_exchange *tables)
{
    release(&tables->fetched);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        end_loan(tables, peer);
}
