/* Sees what the member's role work has changed, and tells the log. It decides nothing. */
#ifndef BATON_MEMBER_OBSERVER_H
#define BATON_MEMBER_OBSERVER_H

#include "member/status.h"

struct observer {
    struct context *context;
    const struct member_status *status;
    struct counts *counts;

    /* Each is as it was last seen. */
    uint64_t leader_epoch;
    uint64_t latest_epoch; /* the same, but never back at zero */
    uint64_t leader_lost_ns;
    uint64_t trouble; /* a checksum of the reason for having no leader that was last logged */
    int writer;
    uint16_t granted;
    bool established;
    bool stopping;

    uint64_t ticked_ns;
    uint64_t paused_until_ns;
    uint64_t caught_up_until_ns;
    uint64_t keys_current_until_ns;
    struct {
        uint64_t position;
        uint64_t seen_ns;
    } keys_goal; /* where the leader's log once ended */
    uint64_t shown_ns;
};

/* At each heartbeat, before all else: notices that this member has stood still. */
void observer_tick(struct observer *observer);

/* Once all that is urgent has been sent. True if it is time for new statistics. */
bool observer_review(struct observer *observer, bool tick);

#endif
