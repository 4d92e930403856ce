/* What the latest statistics mean to somebody who asks now. */
#ifndef BATON_PORTS_HEALTH_H
#define BATON_PORTS_HEALTH_H

#include "ports/statistics_buffer.h"

#define HEALTH_SUMMARY_BYTES 384

struct health {
    const struct statistics *statistics; /* good until the buffer is next read */
    uint64_t age_ns;
    bool stuck;
    bool leads;
    bool ready;
    char summary[HEALTH_SUMMARY_BYTES]; /* a line for a person: the role, and why not ready */
};

void health_check(struct health *health, struct statistics_buffer *buffer, uint64_t timeout_ns);

const char *health_role_name(enum member_role role);

#endif
