/* Gets the member's status report for all the commands that wait for one. */
#ifndef BATON_PORTS_REDIS_SURVEYOR_H
#define BATON_PORTS_REDIS_SURVEYOR_H

#include "ports/redis/channel.h"
#include "ports/redis/connection.h"

struct surveyor {
    struct channel channel;
    struct connection_list waiting;
    uint64_t round;
    bool asking;
    uint64_t pause_until_ms; /* while a task waits for a newer list of members */
};

void surveyor_init(struct surveyor *surveyor, struct redis *redis);

/* Begins a task, which ends when `surveyed` has written the reply. */
void surveyor_await(struct connection *connection,
                    void (*surveyed)(struct connection *connection,
                                     const struct status_report *report));

void surveyor_send(struct surveyor *surveyor);

#endif
