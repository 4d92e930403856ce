#include "member/clients/channel.h"

#include <stdlib.h>

#define PART_BYTES (MAX_MESSAGE_BYTES - sizeof(struct channel_message))

/* Two of the largest frames, and the answers to all that may be in flight. */
static uint64_t queue_bytes(const struct context *context)
{
    uint64_t frame = sizeof(struct reply) + sizeof(struct entry_header) +
                     align8(context->settings.max_entry_bytes);
    return 2 * frame + SESSION_PENDING * sizeof(struct reply);
}

struct channel *channel_new(const struct context *context, int peer, uint64_t id, bool is_guest)
{
    uint64_t size = queue_bytes(context);
    void *memory = NULL;
    if (posix_memalign(&memory, alignof(struct channel), sizeof(struct channel) + 2 * size) != 0)
        return NULL;
    struct channel *channel = memset(memory, 0, sizeof *channel);
    channel->peer = peer;
    channel->id = id;
    channel->is_guest = channel->is_known = is_guest;
    channel->requests = queue_end(&channel->page.requests, channel->queues, size);
    channel->replies = queue_end(&channel->page.replies, channel->queues + size, size);
    channel->outgoing = is_guest ? channel->replies : channel->requests;
    channel->incoming = is_guest ? channel->requests : channel->replies;
    return channel;
}

bool channel_receive(struct channel *channel, const struct channel_message *message,
                     struct slice bytes)
{
    size_t length = slice_length(bytes);
    if (length % 8 != 0 || !queue_has_room(&channel->incoming, length))
        return false;
    channel->peer_consumed = min_u64(message->consumed, channel->outgoing.position);
    queue_put_slice(&channel->incoming, bytes);
    queue_publish(&channel->incoming);
    return true;
}

static uint64_t consumed(const struct channel *channel)
{
    return atomic_load_explicit(&channel->incoming.counters->consumed, memory_order_relaxed);
}

static bool send_part(struct channel *channel, const struct context *context, size_t length)
{
    struct {
        struct channel_message message;
        uint8_t bytes[PART_BYTES];
    } part;
    uint32_t flags = (channel->is_known ? 0 : CHANNEL_OPENS) |
                     (channel->session != NULL ? 0 : CHANNEL_CLOSES) |
                     (channel->is_guest ? 0 : CHANNEL_TO_GUEST);
    part.message = (struct channel_message){
        {.kind = MESSAGE_CHANNEL, .flags = flags}, channel->id, consumed(channel)};
    struct queue *out = &channel->outgoing;
    ring_read(&out->ring, out->position, part.bytes, length);
    if (!context_send(context, channel->peer, &part, sizeof part.message + length))
        return false;
    out->position += length;
    queue_release(out);
    channel->is_known = true;
    channel->told_consumed = part.message.consumed;
    return true;
}

enum channel_progress channel_pump(struct channel *channel, const struct context *context)
{
    if (channel->session == NULL)
        return !channel->is_known || send_part(channel, context, 0) ? CHANNEL_OVER
                                                                    : CHANNEL_CONGESTED;
    const struct queue *out = &channel->outgoing;
    for (enum channel_progress progress = CHANNEL_IDLE;; progress = CHANNEL_SENT) {
        uint64_t credit = channel->peer_consumed + out->ring.size - out->position;
        uint64_t length = min_u64(min_u64(queue_waiting(out), credit), PART_BYTES);
        if (length == 0 && consumed(channel) - channel->told_consumed < out->ring.size / 8)
            return progress;
        if (!send_part(channel, context, length))
            return CHANNEL_CONGESTED;
    }
}
