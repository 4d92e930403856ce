#include "member/disk/lend.h"

#define LEND_BYTES (64 * KIB)
#define CHUNK_BYTES (MAX_MESSAGE_BYTES - sizeof(struct repair_message))

static void lend(const struct lender *lender, int peer, struct log_point at, uint64_t offset,
                 uint64_t total)
{
    const struct log *log = lender->context->log;
    struct {
        struct repair_message reply;
        uint8_t bytes[CHUNK_BYTES];
    } message;
    message.reply = (struct repair_message){
        {.kind = MESSAGE_REPAIR_REPLY}, at, offset, total, log->first, log_base(log).span};
    size_t chunk = offset < total ? min_u64(total - offset, CHUNK_BYTES) : 0;
    if (chunk > 0)
        memcpy(message.bytes, lender->reader.buffer + offset, chunk);
    context_send(lender->context, peer, &message, sizeof message.reply + chunk);
}

void lender_read_done(void *owner, struct log_reader *reader)
{
    const struct lender *lender = owner;
    lend(lender, lender->borrower, reader->job.read.from, lender->offset,
         reader_records(reader).source.size);
}

void lender_receive(struct lender *lender, int peer, const void *bytes, size_t length)
{
    const struct log *log = lender->context->log;
    struct log_reader *reader = &lender->reader;
    struct repair_message request;
    if (!message_take(&request, sizeof request, bytes, length))
        return;
    if (reader->job.busy || !log_is_stored(log, request.at)) {
        lend(lender, peer, request.at, request.offset, 0);
    } else if (request.offset > 0 && point_is_same(request.at, reader->job.read.from)) {
        lend(lender, peer, request.at, request.offset, reader_records(reader).source.size);
    } else {
        lender->borrower = peer;
        lender->offset = request.offset;
        struct read_order order = {
            .from = request.at, .limit = log_stored(log).position, .usual_bytes = LEND_BYTES};
        reader_start(reader, order, false);
    }
}
