#include "daemon/crowding.h"

#include <sched.h>

#include "common/base/bounds.h"

/* A move costs about as much as a wake-up, so it is only for a client that keeps coming back. */
#define CROWDED_RINGS 2
#define CROWDED_WITHIN_NS MILLISECOND

/* With a client on every processor, there is nowhere to go. */
#define MOVE_EVERY_NS MILLISECOND

bool crowding_note(struct crowding *crowding, bool from_here, uint64_t now_ns)
{
    if (!from_here || now_ns - crowding->since_ns > CROWDED_WITHIN_NS)
        crowding->rings = 0;
    if (crowding->rings == 0)
        crowding->since_ns = now_ns;
    crowding->rings += from_here;
    if (crowding->rings < CROWDED_RINGS || now_ns < crowding->next_move_ns)
        return false;
    crowding->rings = 0;
    crowding->next_move_ns = now_ns + MOVE_EVERY_NS;
    return true;
}

void crowding_move(void)
{
    cpu_set_t allowed;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2)
        return;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)here, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        (void)sched_setaffinity(0, sizeof allowed, &allowed);
}
