/* A command that has begun and waits for the member. Its connection runs no other meanwhile. */
#ifndef BATON_PORTS_REDIS_TASK_H
#define BATON_PORTS_REDIS_TASK_H

#include "common/wire/session.h"
#include "ports/redis/trim_rule.h"

#define FORKED_ERROR \
    "FORKED not done: members' logs have forked, so try another member, and see `baton status`"

struct connection;

enum reading_kind {
    READING_RANGE,
    READING_REVERSE,
    READING_STREAM, /* XREAD */
    READING_FIRST,  /* the two entries in XINFO */
    READING_LAST,
};

struct bound {
    struct stream_id id;
    bool open; /* the entry with that id is left out */
};

struct reading {
    enum reading_kind kind;
    struct bound low;
    struct bound high;
    uint64_t limit;
    bool resumes;  /* the client has seen all up to `low`, so it must not miss what follows */
    bool from_end; /* `low` stands for the last entry */
    uint64_t block_until_ms;

    struct view view;
    uint64_t began_ms;
    uint64_t next;
    uint64_t left;
    size_t next_bytes; /* if the next entry found no memory */
    uint64_t window;   /* in reverse: how many entries to fetch at once */
    bool begun;        /* part of the reply is out */
};

struct task {
    bool active;
    bool has_no_reply;    /* its command has not been taken yet, and is run again afterwards */
    uint64_t deadline_ms; /* while it is in a waiting list */
    uint64_t round;
    uint64_t configuration_version; /* the oldest list of members that `reported` may be shown */
    void (*viewed)(struct connection *connection, struct view view);
    void (*reported)(struct connection *connection, const struct status_report *report);
    struct reading reading;
    struct trim_rule trim;
};

void task_begin(struct connection *connection);
void task_end(struct connection *connection);

/* Ends it with an error; or closes the connection, if that is in the middle of a reply. */
void task_fail(struct connection *connection, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For one whose request found no leader, and ended with `status`. */
void task_fail_without_leader(struct connection *connection, enum reply_status status);

/* Ends the tasks whose time is up. */
void task_tick(struct connection *connection);

#endif
