#include "fabric/verbs/writer.h"

#include <string.h>

#include "common/base/invariant.h"

/* A request keeps its place in the queue until it, or a later one, has been seen to complete. */
#define MAX_UNSIGNALLED 32

void verbs_writer_ask(struct verbs_writer *writer, struct verbs_pair pair, struct ticket *request)
{
    writer->pair = pair;
    struct verbs_ticket ticket = {.header = verbs_header_of(VERBS_WIRE_REQUEST),
                                  .writer = pair.end};
    memcpy(request, &ticket, sizeof ticket);
}

bool verbs_writer_accept(struct verbs_writer *writer, const struct verbs_path *path,
                         const struct ticket *answer)
{
    struct verbs_ticket ticket;
    memcpy(&ticket, answer, sizeof ticket);
    if (writer->pair.qp == NULL || writer->accepted ||
        ticket.header.version != VERBS_WIRE_VERSION || ticket.header.kind != VERBS_WIRE_ANSWER ||
        ticket.writer.number != writer->pair.end.number ||
        ticket.writer.first_psn != writer->pair.end.first_psn)
        return false;
    writer->pair.end.first_psn = ticket.owner.first_psn;
    if (verbs_pair_connect(&writer->pair, path, ticket.owner, 0) != 0) {
        verbs_writer_abandon(writer);
        return false;
    }
    writer->target = ticket.granted;
    writer->accepted = true;
    return true;
}

static bool covers(const struct ibv_mr *memory, const struct piece *piece)
{
    uintptr_t offset = (uintptr_t)piece->source - (uintptr_t)memory->addr;
    return offset < memory->length && piece->length <= memory->length - offset;
}

/* Says where the device finds the piece, and gives the flags for its request. */
static unsigned locate(const struct verbs_writer *writer, const struct piece *piece, uint32_t place,
                       struct ibv_sge *source)
{
    const struct verbs_adapter *adapter = writer->adapter;
    assert(piece->length > 0);
    *source = (struct ibv_sge){.addr = (uintptr_t)piece->source, .length = piece->length};
    if (piece->length <= adapter->sizes.inline_bytes)
        return IBV_SEND_INLINE;

    if (piece->length <= COPIED_PIECE_BYTES) {
        memcpy(writer->places[place].copy, piece->source, piece->length);
        source->addr = (uintptr_t)writer->places[place].copy;
        source->lkey = writer->buffers_key;
    } else if (covers(adapter->granted, piece)) {
        source->lkey = adapter->granted->lkey;
    } else {
        assert(adapter->feed != NULL && covers(adapter->feed, piece));
        source->lkey = adapter->feed->lkey;
    }
    return 0;
}

bool verbs_writer_write(struct verbs_writer *writer, const struct piece *pieces, size_t count,
                        uint64_t token)
{
    assert(count > 0 && count <= MAX_WRITE_PIECES);
    if (!writer->accepted)
        return false;
    uint32_t depth = writer->adapter->sizes.send_depth;
    uint32_t unreserved = depth - VERBS_RESERVED_WRITES;
    if (writer->posted - writer->done + count > (token != 0 ? depth : unreserved))
        return false;

    struct ibv_sge sources[MAX_WRITE_PIECES];
    struct ibv_send_wr requests[MAX_WRITE_PIECES];
    uint32_t place = 0;
    for (size_t i = 0; i < count; i++) {
        place = writer->posted++ & writer->place_mask;
        requests[i] = (struct ibv_send_wr){
            .wr_id = verbs_work_id(VERBS_WORK_WRITE, writer->peer, writer->posted),
            .next = i + 1 < count ? &requests[i + 1] : NULL,
            .sg_list = &sources[i],
            .num_sge = 1,
            .opcode = IBV_WR_RDMA_WRITE,
            .send_flags = locate(writer, &pieces[i], place, &sources[i]),
            .wr.rdma = {writer->target.address + pieces[i].offset, writer->target.key},
        };
    }

    /* A queue that refuses a write must hold a signalled request, or it would never empty. */
    uint64_t most_unsignalled = min_u64(MAX_UNSIGNALLED, unreserved - MAX_WRITE_PIECES);
    if (token != 0 || writer->posted - writer->signalled >= most_unsignalled) {
        requests[count - 1].send_flags |= IBV_SEND_SIGNALED;
        writer->signalled = writer->posted;
        writer->places[place].token = token;
    }

    /* Part of a refused chain may be on its way, so this counts as posted, and as failed. */
    struct ibv_send_wr *refused = NULL;
    if (ibv_post_send(writer->pair.qp, requests, &refused) != 0 && writer->failure == NULL)
        writer->failure = "the device does not take requests";
    return true;
}

void verbs_writer_complete(struct verbs_writer *writer, const struct ibv_wc *completion)
{
    if (!writer->accepted || writer->failure != NULL)
        return;
    if (completion->status != IBV_WC_SUCCESS) {
        writer->failure = ibv_wc_status_str(completion->status);
        return;
    }
    writer->done = verbs_work_number(completion->wr_id);
    uint64_t token = writer->places[(writer->done - 1) & writer->place_mask].token;
    if (token != 0)
        writer->written_token = token;
}

void verbs_writer_take_event(struct verbs_writer *writer, struct fabric_event *event)
{
    if (writer->written_token != 0) {
        event->kind = FABRIC_WRITTEN;
        event->token = writer->written_token;
        writer->written_token = 0;
        return;
    }
    event->kind = FABRIC_WRITE_FAILED;
    event->why = writer->failure;
    verbs_writer_abandon(writer);
}

void verbs_writer_abandon(struct verbs_writer *writer)
{
    verbs_pair_destroy(&writer->pair);
    writer->accepted = false;
    writer->posted = writer->signalled = writer->done = 0;
    writer->written_token = 0;
    writer->failure = NULL;
}
