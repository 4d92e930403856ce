#include "fabric/ofi/control.h"

#include <rdma/fi_rma.h>
#include <string.h>

/*
 * One message in this many completes only once it is delivered. That holds the sender to its
 * window, so that a heartbeat never queues behind a socket buffer full of messages.
 */
#define MESSAGES_PER_RECEIPT 8

static void *label(const struct ofi_control *control, enum ofi_work_kind kind, unsigned slot)
{
    return ofi_work_pack((struct ofi_work){control->connection.number, control->peer, kind, slot});
}

static void post_receive(struct ofi_control *control, unsigned slot)
{
    struct ofi_connection *connection = &control->connection;
    if (connection->failure == 0)
        ofi_connection_check(connection,
                             fi_recv(connection->endpoint, control->buffers->incoming[slot],
                                     MAX_MESSAGE_BYTES, control->descriptor, 0,
                                     label(control, OFI_WORK_RECEIVE, slot)));
}

void ofi_control_open(struct ofi_control *control, struct ofi_provider *provider,
                      struct fi_info *info)
{
    ofi_connection_open(&control->connection, provider, info);
    for (unsigned slot = 0; slot < OFI_MESSAGE_WINDOW; slot++)
        post_receive(control, slot);
}

/* A full queue is no failure. */
static bool was_posted(struct ofi_control *control, ssize_t result)
{
    return result != -FI_EAGAIN && ofi_connection_check(&control->connection, result);
}

bool ofi_control_send(struct ofi_control *control, const void *bytes, size_t length)
{
    assert(length > 0 && length <= MAX_MESSAGE_BYTES);
    if (control->connection.failure != 0 || control->sent - control->retired == OFI_MESSAGE_WINDOW)
        return false;
    unsigned slot = control->sent % OFI_MESSAGE_WINDOW;
    struct iovec copy = {memcpy(control->buffers->outgoing[slot], bytes, length), length};
    struct fi_msg message = {.msg_iov = &copy,
                             .desc = &control->descriptor,
                             .iov_count = 1,
                             .context = label(control, OFI_WORK_SEND, slot)};
    bool receipt = (slot + 1) % MESSAGES_PER_RECEIPT == 0;
    uint64_t flags = FI_COMPLETION | (receipt ? control->connection.landed : FI_INJECT_COMPLETE);
    if (!was_posted(control, fi_sendmsg(control->connection.endpoint, &message, flags)))
        return false;
    control->sending[slot] = true;
    control->sent++;
    return true;
}

void ofi_control_read(struct ofi_control *control, const struct ofi_target *beacon)
{
    if (control->connection.failure != 0 || control->reading || control->has_read)
        return;
    struct iovec copy = {&control->buffers->beacon, sizeof(struct beacon)};
    struct fi_rma_iov original = {beacon->address, copy.iov_len, beacon->key};
    struct fi_msg_rma read = {.msg_iov = &copy,
                              .desc = &control->descriptor,
                              .iov_count = 1,
                              .rma_iov = &original,
                              .rma_iov_count = 1,
                              .context = label(control, OFI_WORK_READ, 0)};
    control->reading =
        was_posted(control, fi_readmsg(control->connection.endpoint, &read, FI_COMPLETION));
}

static void retire_send(struct ofi_control *control, unsigned slot)
{
    control->sending[slot] = false;
    while (control->retired < control->sent &&
           !control->sending[control->retired % OFI_MESSAGE_WINDOW])
        control->retired++;
}

void ofi_control_complete(struct ofi_control *control, struct ofi_work work, size_t length)
{
    if (work.kind == OFI_WORK_SEND) {
        retire_send(control, work.slot);
    } else if (work.kind == OFI_WORK_READ) {
        control->reading = false;
        control->has_read = true;
    } else if (length == 0 || length > MAX_MESSAGE_BYTES) {
        ofi_connection_check(&control->connection, -FI_EMSGSIZE);
    } else {
        control->lengths[work.slot] = length;
    }
}

const void *ofi_control_take(struct ofi_control *control, size_t *length)
{
    unsigned slot = control->taken++ % OFI_MESSAGE_WINDOW;
    *length = control->lengths[slot];
    control->lengths[slot] = 0;
    return control->buffers->incoming[slot];
}

void ofi_control_release(struct ofi_control *control)
{
    while (control->released < control->taken)
        post_receive(control, control->released++ % OFI_MESSAGE_WINDOW);
}
