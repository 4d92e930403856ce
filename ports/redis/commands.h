/* Finds each request's command, and checks that it may run now. */
#ifndef BATON_PORTS_REDIS_COMMANDS_H
#define BATON_PORTS_REDIS_COMMANDS_H

#include "ports/redis/connection.h"

/* When a command runs, where that is not as usual. */
enum {
    BEFORE_AUTH = 1 << 0,
    BEHIND_APPENDS = 1 << 1,
    NOT_QUEUED = 1 << 2, /* in a MULTI it is run at once */
    WHILE_LISTENING = 1 << 3,
    NOT_IN_MULTI = 1 << 4,
};

struct command {
    const char *name;
    const char *subcommand; /* or NULL */
    int arity;              /* counts every word; negative for "at least" */
    enum request_kind
        request; /* that it stands for, which says who may run it. Without, none may */
    unsigned when;
    /* False if it has to wait, and has done nothing. */
    bool (*run)(struct connection *connection, const struct words *words);
};

/* Each is in the file of its name, and ends with a command that has no name. */
extern const struct command write_commands[], read_commands[], basic_commands[],
    sentinel_commands[], member_commands[], monitor_commands[];

/* False if it has to wait, and has done nothing. The connection is woken when it may try again. */
bool commands_run(struct connection *connection, const struct words *words);

/* Tells Sentinel's subscribers if there is another leader. */
void sentinel_announce(void);

static inline bool is_the_log(struct word key)
{
    return word_equals(key, redis_host.place->config.name);
}

static inline bool refuse_key(struct connection *connection, struct word key)
{
    return command_refuse(connection, "ERR no such key '%.*s': this cluster's only stream is '%s'",
                          WORD_SHOWN(key), redis_host.place->config.name);
}

#endif
