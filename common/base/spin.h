/*
 * How long to spin before sleeping. A lone request gets about what a wake-up would cost. In a
 * steady run the spin is longer, since a late answer would put one side to sleep, whose waking
 * would then make the other's next answer late, and so on.
 */
#ifndef BATON_COMMON_BASE_SPIN_H
#define BATON_COMMON_BASE_SPIN_H

#include <sched.h>
#include <stdbool.h>

#include "common/base/clock.h"

#define SHORT_SPIN_NS (50 * MICROSECOND)
#define LONG_SPIN_NS (200 * MICROSECOND)

/* Nearly every answer through shared memory has come by then. */
#define PLAIN_SPIN_NS (3 * MICROSECOND)

/* A thread that keeps the processor for this long is none of those that are being waited for. */
#define HOG_NS MILLISECOND
#define HOG_MEMORY_NS SECOND

/* Once a fifth of the time has gone on spinning in vain for answers, it is given up for a while. */
#define WASTE_WEIGHT 5
#define MOST_WASTE_NS (2 * MILLISECOND)
#define GIVEN_UP_NS (100 * MILLISECOND)

struct spin {
    uint64_t run_began_ns; /* since then, nothing has been awaited for longer than the long spin */
    uint64_t last_ns;
    uint64_t until_ns;
    uint64_t yields_from_ns;
    uint64_t waste_ends_ns; /* when the weighted waste will have drained away */
    uint64_t given_up_until_ns;
};

/* Notes that there is work now, and gives the time until which to spin for more. */
static inline uint64_t spin_renew(struct spin *spin, uint64_t now_ns)
{
    if (now_ns - spin->last_ns > LONG_SPIN_NS)
        spin->run_began_ns = now_ns;
    spin->last_ns = now_ns;
    spin->until_ns =
        now_ns + (now_ns - spin->run_began_ns > LONG_SPIN_NS ? LONG_SPIN_NS : SHORT_SPIN_NS);
    return spin->until_ns;
}

/*
 * Whether to go on spinning for an answer that is owed. One that comes late again and again takes a
 * disk, or a thread from which this one keeps the processor.
 */
static inline bool spin_awaits(struct spin *spin, uint64_t now_ns)
{
    if (now_ns < spin->given_up_until_ns)
        return now_ns < min_u64(spin->until_ns, spin->last_ns + PLAIN_SPIN_NS);
    if (now_ns < spin->until_ns)
        return true;
    if (spin->until_ns > spin->last_ns)
        spin->waste_ends_ns =
            max_u64(spin->waste_ends_ns, now_ns) + WASTE_WEIGHT * (spin->until_ns - spin->last_ns);
    if (spin->waste_ends_ns > now_ns + MOST_WASTE_NS)
        spin->given_up_until_ns = now_ns + GIVEN_UP_NS;
    spin->until_ns = 0;
    return false;
}

/*
 * In a spin that has lasted, lets any other thread go first, since one that has just been woken
 * may be waiting for this processor. False if it is not the time for that.
 */
static inline bool spin_yield(struct spin *spin, uint64_t now_ns)
{
    if (now_ns - spin->last_ns < PLAIN_SPIN_NS || now_ns < spin->yields_from_ns)
        return false;
    sched_yield();
    if (clock_now_ns() - now_ns > HOG_NS)
        spin->yields_from_ns = now_ns + HOG_MEMORY_NS;
    return true;
}

#endif
