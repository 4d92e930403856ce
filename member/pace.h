/*
 * Holds appends back a little for a follower that is catching up, so that it gains on the log.
 *
 * While one is behind and moving, writers may add half as much as it takes. Beyond that they wait,
 * for a millisecond at a time and never for more than half of the time.
 */
#ifndef BATON_MEMBER_PACE_H
#define BATON_MEMBER_PACE_H

#include "member/context.h"

struct laggard {
    uint64_t reach;
    uint64_t moves_until_ns; /* it counts as moving until then */
    int64_t credit;          /* the bytes that writers may still add */
    uint64_t trial_ends_ns;  /* by when it must be less than so many bytes behind: */
    uint64_t trial_lag;
    uint64_t helped_from_ns;
};

struct pace {
    struct context *context;
    uint64_t due_ns; /* for pace_tend(), which also finds laggards after a report or a heartbeat */
    bool is_holding;
    uint64_t held_since_ns;
    uint64_t tail;
    uint16_t behind;
    struct laggard laggards[MAX_MEMBERS];
};

void pace_tend(struct pace *pace);

#endif
