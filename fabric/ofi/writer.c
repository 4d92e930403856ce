#include "fabric/ofi/writer.h"

#include <rdma/fi_rma.h>
#include <string.h>

static_assert(OFI_WRITE_QUEUE <= 256, "a slot fits its label");

void ofi_writer_ask(struct ofi_writer *writer, struct ticket *request)
{
    struct ofi_ticket ticket = {.header = ofi_header_of(OFI_WIRE_REQUEST), .ask = ++writer->asks};
    memcpy(request, &ticket, sizeof ticket);
    writer->asking = true;
}

/*
 * The answer proves that the offer is connected. Under the RDMA connection manager the caller hears
 * so first, and to wait for our own event would refuse every answer that follows a new connection.
 */
bool ofi_writer_accept(struct ofi_writer *writer, const struct ticket *answer)
{
    struct ofi_ticket ticket;
    memcpy(&ticket, answer, sizeof ticket);
    if (!writer->asking || !ofi_header_is(ticket.header, OFI_WIRE_ANSWER) ||
        ticket.ask != writer->asks)
        return false;
    for (size_t i = 0; i < OFI_OFFERS; i++) {
        struct ofi_connection *offer = &writer->offers[i];
        if (offer->endpoint != NULL && offer->caller_number == ticket.connection) {
            writer->connection = ofi_connection_take(offer);
            writer->target = ticket.granted;
            writer->asking = false;
            return true;
        }
    }
    return false;
}

void ofi_writer_abandon(struct ofi_writer *writer)
{
    ofi_connection_close(&writer->connection);
    writer->asking = false;
    writer->retired = writer->posted;
    writer->written = 0;
}

static bool holds(const struct ofi_memory *memory, const void *bytes, size_t length)
{
    uintptr_t offset = (uintptr_t)bytes - (uintptr_t)memory->bytes;
    return offset <= memory->length && length <= memory->length - offset;
}

static void *descriptor_of(const struct ofi_sources *sources, const struct piece *piece)
{
    if (holds(&sources->granted, piece->source, piece->length))
        return sources->granted.descriptor;
    assert(holds(&sources->feed, piece->source, piece->length));
    return sources->feed.descriptor;
}

/* Without the flag `landed` a write may complete before it lands, which breaks point 1. */
static ssize_t post(struct ofi_writer *writer, const struct piece *pieces, size_t count,
                    uint64_t token)
{
    unsigned slot = (unsigned)(writer->posted % OFI_WRITE_QUEUE);
    struct iovec from[MAX_WRITE_PIECES];
    void *descriptors[MAX_WRITE_PIECES];
    struct fi_rma_iov to[MAX_WRITE_PIECES];
    for (size_t i = 0; i < count; i++) {
        const struct piece *piece = &pieces[i];
        from[i] = (struct iovec){(void *)piece->source, piece->length};
        to[i] = (struct fi_rma_iov){writer->target.address + piece->offset, piece->length,
                                    writer->target.key};
        if (piece->length > COPIED_PIECE_BYTES) {
            descriptors[i] = descriptor_of(writer->sources, piece);
            continue;
        }
        from[i].iov_base = memcpy(writer->buffers->copies[slot][i], piece->source, piece->length);
        descriptors[i] = writer->sources->buffers.descriptor;
    }
    struct ofi_work work = {writer->connection.number, writer->peer, OFI_WORK_WRITE, slot};
    struct fi_msg_rma write = {.msg_iov = from,
                               .desc = descriptors,
                               .iov_count = count,
                               .rma_iov = to,
                               .rma_iov_count = count,
                               .context = ofi_work_pack(work)};
    ssize_t result =
        fi_writemsg(writer->connection.endpoint, &write, FI_COMPLETION | writer->connection.landed);
    if (result == 0) {
        writer->flights[slot] = (struct ofi_flight){.token = token};
        writer->posted++;
    }
    return result;
}

static bool all_fit(const struct ofi_target *target, const struct piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (pieces[i].offset > target->bytes || pieces[i].length > target->bytes - pieces[i].offset)
            return false;
    return true;
}

bool ofi_writer_write(struct ofi_writer *writer, const struct piece *pieces, size_t count,
                      uint64_t token)
{
    assert(count > 0 && count <= MAX_WRITE_PIECES);
    struct ofi_connection *connection = &writer->connection;
    uint64_t limit = token != 0 ? OFI_WRITE_QUEUE : OFI_SILENT_WRITES;
    if (connection->endpoint == NULL || connection->failure != 0 ||
        writer->posted - writer->retired + count > limit)
        return false;
    if (!all_fit(&writer->target, pieces, count))
        ofi_connection_check(connection, -FI_EACCES);

    for (size_t done = 0; done < count && connection->failure == 0;) {
        size_t part = min_u64(count - done, writer->pieces_per_post);
        ssize_t result = post(writer, pieces + done, part, done + part == count ? token : 0);
        if (result == -FI_EAGAIN && done == 0)
            return false;
        ofi_connection_check(connection, result);
        done += part;
    }
    return true;
}

/* A provider need not complete in order, so a token waits for all that was posted before it. */
void ofi_writer_complete(struct ofi_writer *writer, unsigned slot)
{
    writer->flights[slot].complete = true;
    for (; writer->retired < writer->posted; writer->retired++) {
        const struct ofi_flight *oldest = &writer->flights[writer->retired % OFI_WRITE_QUEUE];
        if (!oldest->complete)
            return;
        writer->written = max_u64(writer->written, oldest->token);
    }
}

bool ofi_writer_has_event(const struct ofi_writer *writer)
{
    return writer->written != 0 || writer->connection.failure != 0;
}

void ofi_writer_take_event(struct ofi_writer *writer, struct fabric_event *event)
{
    if (writer->written != 0) {
        event->kind = FABRIC_WRITTEN;
        event->token = writer->written;
        writer->written = 0;
        return;
    }
    event->kind = FABRIC_WRITE_FAILED;
    event->why = ofi_connection_why(&writer->connection);
    ofi_writer_abandon(writer);
}
