/* Acts on the election's advice, and has a leader make way that cannot do its work. */
#ifndef BATON_MEMBER_LEADERSHIP_H
#define BATON_MEMBER_LEADERSHIP_H

#include "member/disk/copy.h"
#include "member/handover.h"

struct leadership {
    struct context *context;
    struct election *election;
    struct handover *handover;
    const struct copier *copier;
    uint64_t stalled_ns; /* in heartbeats, so that a pause of the process is no stall */
    uint64_t unfit_until_ns;
};

/* As a leader, or as a candidate. That is forgotten in time, since its cause may have passed. */
bool leadership_has_failed_lately(const struct leadership *leadership);

void leadership_tick(struct leadership *leadership);
void leadership_tend(struct leadership *leadership);

#endif
