/* Sees what a round of steering has changed, and tells the log and the host. It decides nothing. */
#ifndef BATON_MEMBER_OBSERVER_H
#define BATON_MEMBER_OBSERVER_H

#include "member/member.h"

/* Each is as it was last seen. */
struct observer {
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
    uint64_t shown_ns;
};

/* At each heartbeat, before steering: notices that this member has stood still. */
void observer_tick(struct member *node);

/* After steering, by when all that is urgent has been sent. */
void observer_review(struct member *node, bool tick);

#endif
