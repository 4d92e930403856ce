/* What the parts of the Redis port share. */
#ifndef BATON_PORTS_REDIS_STATE_H
#define BATON_PORTS_REDIS_STATE_H

#include "ports/port.h"
#include "ports/redis/fetch.h"
#include "ports/redis/reports.h"
#include "ports/redis/subscriptions.h"
#include "ports/redis/views.h"

#define RECEIVE_BYTES (64 * KIB)
#define SOON_MS 2

struct redis {
    struct port_host host;
    uv_idle_t turn; /* active while there is work, so that one turn's requests share a batch */
    uv_idle_cb on_turn;
    uv_timer_t soon;
    uv_timer_t tick;
    uint64_t request_timeout_ms; /* how long a request may wait for the member */

    struct connection_list connections; /* oldest first */
    struct connection_list ready;
    size_t connection_count;
    size_t buffered_bytes;
    struct connection_list line; /* those that wait for buffer memory, the longest first */
    bool starving;               /* one of them has been refused since they were last woken */

    struct writes writes;
    struct connection_list held_back; /* until the writes have room */
    struct views views;
    struct reports reports;
    struct fetching fetching;
    bool has_had_subscribers;
    struct seat announced; /* the leader that they know of; its port is zero if none */

    struct words words;
    uint8_t received[RECEIVE_BYTES];
};

static inline uint64_t redis_now_ms(const struct redis *redis)
{
    return uv_now(redis->host.loop);
}

/* Has the ready connections served before the loop sleeps. */
void redis_plan_turn(struct redis *redis);
void redis_plan_turn_soon(struct redis *redis);

#endif
