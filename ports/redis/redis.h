/* The client port, which speaks the Redis protocol. Everything here runs on the libuv thread. */
#ifndef BATON_PORTS_REDIS_REDIS_H
#define BATON_PORTS_REDIS_REDIS_H

#include "net/directory.h"
#include "ports/native/bridge.h"
#include "ports/statistics_buffer.h"

struct redis_host {
    uv_loop_t *loop;
    const struct place *place;
    struct directory *directory;
    struct session_queue *sessions;
    struct bridge *bridge;
    struct statistics_buffer *statistics;
};

struct redis;

/* Gives the member's bound client port, or -1. Connections queue there until redis_open(). */
int redis_bind(const struct place *place, struct error *error);

/* Takes over `fd`. A process has one such port. */
struct redis *redis_open(const struct redis_host *host, int fd, struct error *error);

/* Call it before bridge_close(). Passes on the node's last replies, and ends all connections. */
void redis_close(struct redis *redis);

/* Whether a user is being looked up, which cannot be cancelled. Also once it has closed. */
bool redis_is_busy(const struct redis *redis);

#endif
