/* What the parts of the Redis port share. */
#ifndef BATON_DAEMON_REDIS_STATE_H
#define BATON_DAEMON_REDIS_STATE_H

#include "daemon/listener.h"
#include "daemon/redis/connection.h"
#include "daemon/redis/redis.h"

#define RECEIVE_BYTES (64 * KIB)

struct redis {
    struct redis_host host;
    struct listener listener;
    uv_idle_t turn; /* active while there is work, so that one turn's requests share a batch */
    uv_timer_t tick;

    struct connection_list connections; /* oldest first */
    struct connection_list ready;
    size_t connection_count;
    size_t stranger_count;
    uint64_t last_id;
    size_t buffered_bytes;
    bool starving; /* a connection waits for buffer memory */

    struct words words;
    uint8_t received[RECEIVE_BYTES];
};

static inline uint64_t redis_now_ms(const struct redis *redis)
{
    return uv_now(redis->host.loop);
}

/* Has the ready connections served before the loop sleeps. */
void redis_plan_turn(struct redis *redis);

#endif
