/*
 * One client of the Redis port. Its commands run one after another, so replies keep their order
 * and each command sees the effects of those before it. Only appends overlap.
 */
#ifndef BATON_PORTS_REDIS_CONNECTION_H
#define BATON_PORTS_REDIS_CONNECTION_H

#include <sys/queue.h>
#include <uv.h>

#include "ports/audit.h"
#include "ports/port.h"
#include "ports/redis/task.h"
#include "ports/redis/transaction.h"
#include "ports/redis/writes.h"

enum connection_stage {
    CONNECTION_OPEN,
    CONNECTION_LEAVING,   /* sends what it has, and runs no more commands */
    CONNECTION_LINGERING, /* see net_linger() */
    CONNECTION_CLOSED,
};

TAILQ_HEAD(connection_list, connection);

struct connection {
    struct redis *redis;
    uint64_t id;
    size_t references;          /* the socket, and each write in flight */
    struct net_connection *net; /* until it has closed */
    enum connection_stage stage;
    struct caller caller;
    struct trim_tally trims;
    bool hung_up;     /* the client will send nothing beyond what the socket holds */
    bool input_ended; /* and that has been read */
    bool ready;
    bool starved; /* it has been refused memory since its latest turn began */
    bool in_line; /* among those that wait for memory */
    TAILQ_ENTRY(connection) siblings;
    TAILQ_ENTRY(connection) ready_siblings;
    TAILQ_ENTRY(connection) line_siblings;
    TAILQ_ENTRY(connection) waiting_siblings;
    struct connection_list *waiting_in; /* or NULL */

    struct buffer input;
    struct known_commit input_after; /* this had committed before any of that arrived */
    struct backlog_mark backlog;
    struct parser parser;
    bool wants_input; /* no whole request is waiting */
    struct resp out;
    uint64_t input_since_ms;
    uint64_t output_since_ms; /* when each buffer was last done with */
    uint64_t sent_ms;

    struct task task;
    struct writing writing;
    struct transaction transaction;
    struct buffer subscriptions;
    char name[128];
};

/* Without memory, it closes the newcomer's connection. */
void connection_open(struct redis *redis, const struct newcomer *newcomer,
                     const struct net_handlers *handlers);

/* Leaves the structure valid until the current callback of the loop returns. */
void connection_close(struct connection *connection);

/* Closes once the replies so far have been sent. */
void connection_leave(struct connection *connection);

/* Drops a reference. */
void connection_release(struct connection *connection);

/* Has it served in the next turn. */
void connection_wake(struct connection *connection);

/* It is in one waiting list at most. Joining gives its task a new deadline. */
void connection_wait_in(struct connection *connection, struct connection_list *list);
void connection_stop_waiting(struct connection *connection);
size_t connection_count(const struct connection_list *waiting);

/* For one that no longer waits for buffer memory. */
void connection_leave_line(struct connection *connection);

/* In RESP2 a subscriber's replies could not be told from its messages. */
static inline bool connection_only_listens(const struct connection *connection)
{
    return connection->out.version == 2 && connection->subscriptions.length > 0;
}

#endif
