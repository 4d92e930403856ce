/*
 * One client of the Redis port. Its commands run one after another, so replies keep their order
 * and each command sees the effects of those before it. Only appends overlap.
 */
#ifndef BATON_DAEMON_REDIS_CONNECTION_H
#define BATON_DAEMON_REDIS_CONNECTION_H

#include <sys/queue.h>
#include <uv.h>

#include "daemon/redis/parser.h"
#include "daemon/redis/resp.h"

enum connection_stage {
    CONNECTION_OPEN,
    CONNECTION_LEAVING,   /* sends what it has, and runs no more commands */
    CONNECTION_LINGERING, /* discards input, since closing on any would reset the last reply */
    CONNECTION_CLOSED,
};

struct connection {
    struct redis *redis;
    uint64_t id;
    int fd;
    uv_poll_t poll;
    int events;
    enum connection_stage stage;
    bool stranger;
    bool hung_up;     /* the client will send nothing beyond what the socket holds */
    bool input_ended; /* and that has been read */
    bool ready;
    bool starved;
    TAILQ_ENTRY(connection) siblings;
    TAILQ_ENTRY(connection) ready_siblings;

    struct buffer input;
    struct parser parser;
    bool wants_input; /* no whole request is waiting */
    struct resp out;
    uint64_t deadline_ms; /* for a stranger, or one that is leaving */
    uint64_t input_since_ms;
    uint64_t output_since_ms; /* when each buffer was last done with */
    uint64_t sent_ms;

    char name[128];
};

TAILQ_HEAD(connection_list, connection);

/* Takes over `fd`. */
void connection_open(struct redis *redis, int fd);

/* Both leave the structure valid until the current callback of the loop returns. */
void connection_close(struct connection *connection);
void connection_hand_over(struct connection *connection);

/* Closes once the replies so far have been sent. */
void connection_leave(struct connection *connection);

void connection_trust(struct connection *connection);

/* Has connection_serve() called soon. */
void connection_wake(struct connection *connection);
void connection_serve(struct connection *connection);

#endif
