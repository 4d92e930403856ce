/* A session with the node that many connections share. It is opened when needed, and again. */
#ifndef BATON_PORTS_REDIS_CHANNEL_H
#define BATON_PORTS_REDIS_CHANNEL_H

#include "ports/port_session.h"

struct redis;

struct channel {
    struct redis *redis;
    void (*take)(void *context, const struct reply *reply, struct slice payload);
    /* No more replies will come. With `undone`, the unanswered requests had no effect. */
    void (*lost)(void *context, bool undone);
    void *context;

    struct port_session *session;
    uint64_t reopen_ms;
};

/* False if there is no session to be had for now. */
bool channel_open(struct channel *channel);

/* Takes the last replies first. */
void channel_close(struct channel *channel);

/* Zero unless the channel is open and knows a leader. A change causes a turn. */
uint64_t channel_leader_epoch(const struct channel *channel);
bool channel_is_forked(const struct channel *channel);

/* False if there is no room. The node sees the request after port_session_publish(). */
bool channel_put(struct channel *channel, const struct request *request, const void *payload);

/* Opens, puts and publishes a request that has no payload. */
bool channel_send(struct channel *channel, const struct request *request);

#endif
