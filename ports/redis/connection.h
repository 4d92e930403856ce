/*
 * One client of the Redis port. Its commands run one after another, so replies keep their order
 * and each command sees the effects of those before it. Only appends overlap.
 */
#ifndef BATON_PORTS_REDIS_CONNECTION_H
#define BATON_PORTS_REDIS_CONNECTION_H

#include <stdlib.h>

#include "ports/audit.h"
#include "ports/gate.h"
#include "ports/port.h"
#include "ports/redis/reading.h"
#include "ports/redis/writes.h"

#define FORKED_ERROR \
    "FORKED not done: members' logs have forked, so try another member, and see `baton status`"

enum connection_stage {
    CONNECTION_OPEN,
    CONNECTION_LEAVING,   /* sends what it has, and runs no more commands */
    CONNECTION_LINGERING, /* see net_linger() */
    CONNECTION_CLOSED,
};

/* What a connection waits for from the member. */
enum awaited {
    AWAITS_NOTHING,
    AWAITS_ROOM, /* among the writes in flight */
    AWAITS_VIEW,
    AWAITS_REPORT,
    AWAITS_ENTRIES,   /* that are known to be committed */
    AWAITS_NEW_ENTRY, /* it is a blocked reader */
    AWAITS_PAUSE,     /* the end of one, in a login */
    AWAITED_KINDS
};

/* A command that has begun and waits for the member. Its connection runs no other meanwhile. */
struct task {
    bool active;
    bool has_no_reply;      /* its command has not been taken yet, and is run again afterwards */
    uint64_t deadline_ms;   /* while it awaits something */
    const char *held_error; /* for the end of a pause, or NULL */
    uint64_t round;
    uint64_t configuration_version; /* the oldest list of members that `reported` may be shown */
    void (*viewed)(struct connection *connection, struct view view);
    void (*reported)(struct connection *connection, const struct status_report *report);
    struct reading reading;
    struct trim_rule trim;
    uint64_t dropped; /* by that trim, as far as its view shows */
};

enum transaction_stage {
    TRANSACTION_NONE,
    TRANSACTION_OPEN,
    TRANSACTION_COMMITTING,
    TRANSACTION_REPLYING,
};

/* See transaction.h. */
struct transaction {
    enum transaction_stage stage;
    bool doomed; /* a command in it was refused */
    uint64_t since_ms;
    size_t appends;
    size_t commands;        /* the others */
    size_t trimming_append; /* the last that trims, counted from zero */
    struct append_options options;
    uint8_t *lock_name; /* that the options point to, or NULL */
    struct buffer items;
    struct buffer script; /* the steps that have yet to be answered */
    size_t command_bytes; /* of the first of those, while that is being run */
    bool has_view;
    struct view view;     /* the log as the next step is to see it */
    struct reply outcome; /* the batch's, with the index of the next append to answer */
};

static inline void transaction_reset(struct transaction *transaction)
{
    free(transaction->lock_name);
    buffer_clear(&transaction->items);
    buffer_clear(&transaction->script);
    *transaction = (struct transaction){.items.total = transaction->items.total,
                                        .script.total = transaction->script.total};
}

/* Its remaining steps, if it has any, are to see nothing before that index. */
static inline void transaction_see_trim(struct transaction *transaction, uint64_t oldest)
{
    transaction->view.oldest = max_u64(transaction->view.oldest, oldest);
}

TAILQ_HEAD(connection_list, connection);

struct connection {
    uint64_t id;
    size_t references;          /* the socket, and each write in flight */
    struct net_connection *net; /* until it has closed */
    enum connection_stage stage;
    struct caller caller;
    struct login login;
    bool awaits_certificate;    /* it has shown one, and has yet to log in */
    bool was_refused;           /* as a stranger, which is logged once */
    uint64_t login_deadline_ms; /* while it waits for the member to know the users */
    struct trim_tally trims;
    bool hung_up;     /* the client will send nothing beyond what the socket holds */
    bool input_ended; /* and that has been read */
    bool is_stranded; /* a command found no way to the leader: it ends after those that are read */
    bool ready;
    bool starved;                 /* it has been refused memory since its latest turn began */
    struct connection_list *line; /* of those that wait for memory, if it is in that */
    TAILQ_ENTRY(connection) siblings;
    TAILQ_ENTRY(connection) ready_siblings;
    TAILQ_ENTRY(connection) line_siblings;
    TAILQ_ENTRY(connection) waiting_siblings;
    enum awaited awaits;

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

/* What the port was opened with. */
extern struct port_host redis_host;

static inline uint64_t redis_now_ms(void)
{
    return uv_now(redis_host.loop);
}

/* How long a request may wait for the member. */
uint64_t redis_request_timeout_ms(void);

/* In a turn, the connections that are ready are served, and then what they asked for is sent. */
void connections_open(const struct port_host *host, void (*serve)(struct connection *connection),
                      void (*end_turn)(void));
void connections_close(void); /* once each has closed */

/* Has a turn taken before the loop sleeps. */
void connections_plan_turn(void);

/* Both have the oldest first. */
const struct connection_list *connections_all(void);
const struct connection_list *connections_awaiting(enum awaited awaited);

/* Takes a new connection in, and wakes it. */
void connection_add(struct connection *connection);

/* Leaves the structure valid until the current callback of the loop returns. */
void connection_close(struct connection *connection);

/* Closes once the replies so far have been sent. */
void connection_leave(struct connection *connection);

/* Drops a reference. */
void connection_release(struct connection *connection);

/* Has it served in the next turn. */
void connection_wake(struct connection *connection);

/* It awaits one thing at most. This gives its task a new deadline. */
void connection_await(struct connection *connection, enum awaited awaited);
void connection_stop_waiting(struct connection *connection);

/* For one that no longer waits for buffer memory. */
void connection_leave_line(struct connection *connection);

/*
 * Answers with an error, which dooms an open MULTI. The result is the command's: the error has to
 * wait for the replies to earlier appends.
 */
bool command_refuse(struct connection *connection, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void task_begin(struct connection *connection);
void task_end(struct connection *connection);

/* Ends it with an error; or closes the connection, if that is in the middle of a reply. */
void task_fail(struct connection *connection, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For one whose request found no leader, and ended with `status`. */
void task_fail_without_leader(struct connection *connection, enum reply_status status);

/* Ends its task if the time for that is up. */
void task_tick(struct connection *connection);

static inline bool connection_is_in_exec(const struct connection *connection)
{
    return connection->transaction.stage == TRANSACTION_REPLYING;
}

/* In RESP2 a subscriber's replies could not be told from its messages. */
static inline bool connection_only_listens(const struct connection *connection)
{
    return connection->out.version == 2 && connection->subscriptions.length > 0;
}

#endif
