/* What a statistics means to somebody who asks now. */
#ifndef BATON_DAEMON_MONITOR_HEALTH_H
#define BATON_DAEMON_MONITOR_HEALTH_H

#include "daemon/monitor/board.h"

#define HEALTH_SUMMARY_BYTES 384

struct health {
    const struct statistics *statistics; /* good until the board is next read */
    uint64_t age_ns;
    bool stuck;
    bool leads;
    bool ready;
    char summary[HEALTH_SUMMARY_BYTES]; /* the role, and why it is not ready: one line for a person
                                         */
};

void health_check(struct health *health, struct board *board, uint64_t timeout_ns);

const char *health_role_name(enum member_role role);

#endif
