/* Gets the member's status report for all the commands that wait for one. */
#ifndef BATON_PORTS_REDIS_REPORTS_H
#define BATON_PORTS_REDIS_REPORTS_H

#include "ports/redis/connection.h"
#include "ports/upstream.h"

struct reports {
    struct upstream upstream;
    struct status_report latest;
    struct connection_list waiting;
    uint64_t round;
    uint64_t pause_until_ms; /* while a task waits for a newer list of members */
};

void reports_init(struct reports *reports, const struct upstream_host *host);

/* Begins a task, which ends when `reported` has written the reply. */
void reports_await(struct connection *connection,
                   void (*reported)(struct connection *connection,
                                    const struct status_report *report));

void reports_send(struct redis *redis);

#endif
