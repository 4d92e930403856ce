/*
 * How long to spin before sleeping. A lone request gets about what a wake-up would cost. In a
 * steady run the spin is longer, since a late answer would put one side to sleep, whose waking
 * would then make the other's next answer late, and so on.
 */
#ifndef BATON_COMMON_BASE_SPIN_H
#define BATON_COMMON_BASE_SPIN_H

#include "common/base/bounds.h"

#define SHORT_SPIN_NS (50 * MICROSECOND)
#define LONG_SPIN_NS (200 * MICROSECOND)

struct spin {
    uint64_t run_began_ns; /* since then, nothing has been awaited for longer than the long spin */
    uint64_t last_ns;
};

/* Notes that there is work now, and gives the time until which to spin for more. */
static inline uint64_t spin_renew(struct spin *spin, uint64_t now_ns)
{
    if (now_ns - spin->last_ns > LONG_SPIN_NS)
        spin->run_began_ns = now_ns;
    spin->last_ns = now_ns;
    return now_ns + (now_ns - spin->run_began_ns > LONG_SPIN_NS ? LONG_SPIN_NS : SHORT_SPIN_NS);
}

#endif
