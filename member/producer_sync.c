#include <stdlib.h>

#include "member/state.h"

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

static uint64_t chunk_deadline_ns(const struct member *node)
{
    return node_now(node) + TIMEOUTS_FOR_CHUNK * node->settings.timeout_ns;
}

static void release(struct table_copy *copy)
{
    free(copy->bytes);
    *copy = (struct table_copy){0};
}

static void end_loan(struct producer_sync *sync, int peer)
{
    release(&sync->lent[peer]);
    sync->borrowers = without_member(sync->borrowers, peer);
}

static enum table_verdict begin_loan(struct member *node, int peer,
                                     const struct table_request *request)
{
    struct log *log = &node->replica.log;
    struct table_copy *lent = &node->producer_sync.lent[peer];
    end_loan(&node->producer_sync, peer);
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
    node->producer_sync.borrowers |= member_bit(peer);
    return TABLE_CHUNK;
}

static void lend(struct member *node, int peer, const struct table_request *request)
{
    struct table_copy *lent = &node->producer_sync.lent[peer];
    enum table_verdict verdict = request->offset == 0             ? begin_loan(node, peer, request)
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
    node_send(node, peer, &message, sizeof message.reply + chunk);
    lent->until_ns = chunk_deadline_ns(node);
    if (request->offset + chunk >= lent->length)
        end_loan(&node->producer_sync, peer);
}

static void end_fetch(struct member *node)
{
    struct producer_sync *sync = &node->producer_sync;
    sync->fetching = false;
    sync->tried |= member_bit(sync->peer);
    release(&sync->fetched);
    node->replica.log.producers.hold_index = UINT64_MAX;
}

static void ask(struct member *node)
{
    struct producer_sync *sync = &node->producer_sync;
    const struct log *log = &node->replica.log;
    struct table_request request = {
        .head.kind = MESSAGE_PRODUCERS_REQUEST,
        .id = sync->fetch_id,
        .offset = sync->received,
        .cluster_id = log->history.cluster_id,
        .origin = sync->origin,
        .least_index = log->producers.settled_index,
    };
    sync->fetched.until_ns = chunk_deadline_ns(node);
    if (!node_send(node, sync->peer, &request, sizeof request))
        end_fetch(node);
}

/* Until the table has come, this member keeps the entries that it will have to add to it. */
static void begin_fetch(struct member *node, int peer)
{
    struct producer_sync *sync = &node->producer_sync;
    struct producers *producers = &node->replica.log.producers;
    sync->fetching = true;
    sync->peer = peer;
    sync->fetch_id++;
    sync->received = 0;
    producers->hold_index = producers->settled_index;
    ask(node);
}

/* False unless the reply has the next bytes of the table that is being fetched. */
static bool take_chunk(struct member *node, const struct table_reply *reply, struct slice chunk)
{
    struct producer_sync *sync = &node->producer_sync;
    struct table_copy *fetched = &sync->fetched;
    if (reply->verdict != TABLE_CHUNK || reply->length > MAX_TABLE_BYTES ||
        slice_length(chunk) == 0)
        return false;
    if (sync->received == 0)
        *fetched = (struct table_copy){
            malloc(reply->length), reply->length, reply->origin, reply->at, reply->epoch, 0};
    if (fetched->bytes == NULL || slice_length(chunk) > fetched->length - sync->received)
        return false;
    slice_copy(fetched->bytes + sync->received, chunk);
    sync->received += slice_length(chunk);
    node->replica.log.producers.hold_index = fetched->at.index;
    return true;
}

static void take_reply(struct member *node, int peer, const struct table_reply *reply,
                       struct slice chunk)
{
    struct producer_sync *sync = &node->producer_sync;
    if (!sync->fetching || peer != sync->peer || reply->id != sync->fetch_id ||
        reply->offset != sync->received)
        return;
    if (reply->verdict == TABLE_NO_BETTER)
        sync->no_better |= member_bit(peer);
    if (!take_chunk(node, reply, chunk))
        end_fetch(node);
    else if (sync->received < sync->fetched.length)
        ask(node);
    else
        sync->fetched.until_ns = node_now(node) + steer_patience_ns(node);
}

void producer_sync_receive(struct member *node, int peer, const void *bytes, size_t length)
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
            lend(node, peer, &in.request);
    } else if (message_take(&in, sizeof in.reply, bytes, length)) {
        take_reply(node, peer, &in.reply,
                   slice_of((const uint8_t *)bytes + sizeof in.reply, length - sizeof in.reply));
    }
}

/* An epoch is led once, so logs that are in the same one at that point agree up to it. */
static void adopt(struct member *node)
{
    struct producer_sync *sync = &node->producer_sync;
    struct log *log = &node->replica.log;
    const struct table_copy *fetched = &sync->fetched;
    if (history_span_before(&log->history, fetched->at.position).epoch != fetched->epoch ||
        !origin_is_better(fetched->origin, log->producers.origin) ||
        !producers_adopt(&log->producers, fetched->at.index, fetched->bytes, fetched->length))
        return;
    node->disk.producers_owed = true;
    node_note(node, "took the table of producers from member %d, as of entry %ju", sync->peer,
              (uintmax_t)fetched->at.index);
}

static void tend_fetch(struct member *node)
{
    const struct producer_sync *sync = &node->producer_sync;
    bool is_ready = sync->received > 0 && sync->received == sync->fetched.length &&
                    node->replica.log.commit.position >= sync->fetched.at.position;
    if (is_ready)
        adopt(node);
    if (is_ready || node_now(node) >= sync->fetched.until_ns ||
        !has_member(liveness_peers(&node->election.liveness), sync->peer))
        end_fetch(node);
}

static bool is_same_origin(struct table_origin a, struct table_origin b)
{
    return a.start == b.start && a.partial == b.partial;
}

/* What the peers said of another table says nothing of this one. */
static void notice_new_origin(struct member *node)
{
    struct producer_sync *sync = &node->producer_sync;
    struct table_origin origin = node->replica.log.producers.origin;
    if (is_same_origin(origin, sync->origin))
        return;
    if (sync->fetching)
        end_fetch(node);
    sync->origin = origin;
    sync->no_better = sync->tried = 0;
}

/* Waiting any longer would only keep opaque ids out for ever. */
static void accept_loss(struct member *node)
{
    struct producers *producers = &node->replica.log.producers;
    producers->origin.partial = false;
    node->disk.producers_owed = true;
    node_note(node,
              "no member knows the producers of the entries up to %ju any more: they count as "
              "forgotten",
              (uintmax_t)producers->origin.start);
}

static uint16_t untried_peers(const struct member *node)
{
    return liveness_peers(&node->election.liveness) & ~node->producer_sync.tried;
}

/* A table that is usable, but did not begin with the log, is only compared now and then. */
static void look_for_better(struct member *node)
{
    struct producer_sync *sync = &node->producer_sync;
    uint16_t others = without_member(node->members.shown.members, node->settings.self);
    if (sync->origin.partial && (others & ~sync->no_better) == 0) {
        accept_loss(node);
        return;
    }
    if (untried_peers(node) == 0 && node_now(node) >= sync->next_round_ns)
        sync->tried = 0;
    int peer = next_member(untried_peers(node), NO_MEMBER);
    if (peer == NO_MEMBER)
        return;
    sync->next_round_ns = node_now(node) + (sync->origin.partial ? node->settings.timeout_ns
                                                                 : steer_patience_ns(node));
    begin_fetch(node, peer);
}

void producer_sync_tend(struct member *node)
{
    struct producer_sync *sync = &node->producer_sync;
    FOR_MEMBERS (peer, sync->borrowers) {
        if (node_now(node) >= sync->lent[peer].until_ns)
            end_loan(sync, peer);
    }
    if (sync->fetching)
        tend_fetch(node);
    notice_new_origin(node);
    if (!sync->fetching && sync->origin.start != 0)
        look_for_better(node);
}

bool producer_sync_is_awaited(const struct member *node)
{
    const struct producer_sync *sync = &node->producer_sync;
    struct table_origin origin = node->replica.log.producers.origin;
    return origin.partial &&
           (!is_same_origin(origin, sync->origin) || (untried_peers(node) & ~sync->no_better) != 0);
}

void producer_sync_close(struct member *node)
{
    release(&node->producer_sync.fetched);
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        end_loan(&node->producer_sync, peer);
}
