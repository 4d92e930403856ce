#include "ports/redis/channel.h"

#include "common/base/log.h"
#include "ports/redis/state.h"

#define REOPEN_MS 100

static void take_replies(struct channel *channel)
{
    struct queue *replies = &channel->session->replies;
    while (queue_waiting(replies) > 0) {
        struct reply reply;
        ring_read(&replies->ring, replies->position, &reply, sizeof reply);
        channel->take(channel->context, &reply,
                      ring_slice(&replies->ring, replies->position + sizeof reply, reply.length));
        replies->position += sizeof reply + align8(reply.length);
        queue_release(replies);
    }
}

void channel_close(struct channel *channel)
{
    if (channel->session == NULL)
        return;
    bool undone =
        atomic_load_explicit(&channel->session->page->farewell, memory_order_acquire) != 0;
    take_replies(channel);
    port_session_close(channel->session);
    channel->session = NULL;
    channel->reopen_ms = redis_now_ms(channel->redis) + REOPEN_MS;
    channel->lost(channel->context, undone);
}

static void on_news(void *context)
{
    struct channel *channel = context;
    redis_plan_turn(channel->redis);
    if (channel->session->ended) {
        channel_close(channel);
        return;
    }
    do
        take_replies(channel);
    while (!port_session_listen(channel->session));
}

bool channel_open(struct channel *channel)
{
    struct redis *redis = channel->redis;
    if (channel->session != NULL || redis_now_ms(redis) < channel->reopen_ms)
        return channel->session != NULL;
    struct error error;
    channel->session = port_session_open(redis->host.sessions, NULL, on_news, channel, &error);
    if (channel->session == NULL) {
        log_line("cannot serve Redis clients for now: %s", error.text);
        channel->reopen_ms = redis_now_ms(redis) + REOPEN_MS;
        return false;
    }
    port_session_listen(channel->session);
    return true;
}

uint64_t channel_leader_epoch(const struct channel *channel)
{
    if (channel->session == NULL)
        return 0;
    return atomic_load_explicit(&channel->session->page->leader_epoch, memory_order_acquire);
}

bool channel_is_forked(const struct channel *channel)
{
    return channel->session != NULL &&
           atomic_load_explicit(&channel->session->page->forked, memory_order_relaxed) != 0;
}

bool channel_put(struct channel *channel, const struct request *request, const void *payload)
{
    struct queue *requests = &channel->session->requests;
    if (!queue_has_room(requests, sizeof *request + align8(request->length)))
        return false;
    queue_put(requests, request, sizeof *request);
    queue_put(requests, payload, request->length);
    return true;
}

bool channel_send(struct channel *channel, const struct request *request)
{
    if (!channel_open(channel) || !channel_put(channel, request, ""))
        return false;
    port_session_publish(channel->session);
    return true;
}
