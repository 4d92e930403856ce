#include "daemon/protocol/affinity.h"

#include <sched.h>

#include "common/base/bounds.h"

/* A move costs about as much as a wake-up, so it is only for a client that keeps coming back. */
#define CONTENDED_RINGS 2
#define CONTENDED_WITHIN_NS MILLISECOND

/* With a client on every processor, there is nowhere to go. */
#define MOVE_EVERY_NS MILLISECOND

_Static_assert(MAX_CPU < CPU_SETSIZE, "a set has room for every processor that may be named");

int affinity_pin(const struct config *config, struct error *error)
{
    if (config->cpu == NO_CPU)
        return 0;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)config->cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one) == 0)
        return 0;
    return error_set(error,
                     "%s: cpu = %d, but this host has no such processor online, or this process's "
                     "cpuset lacks it: choose another, or remove the line",
                     config->path, config->cpu);
}

/* It tries the processor, since an isolated one can be had although the inherited set lacks it. */
int affinity_reserve(const struct config *config, struct error *error)
{
    if (config->cpu == NO_CPU)
        return 0;
    cpu_set_t others;
    if (sched_getaffinity(0, sizeof others, &others) != 0)
        return error_system(error, "cannot tell which processors this process may use");
    if (affinity_pin(config, error) != 0)
        return -1;
    CPU_CLR((size_t)config->cpu, &others);
    if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) != 0)
        return error_system(error, "cannot keep the other threads off processor %d", config->cpu);
    return 0;
}

bool affinity_should_move(struct contention *contention, bool from_here, uint64_t now_ns)
{
    if (!from_here || now_ns - contention->since_ns > CONTENDED_WITHIN_NS)
        contention->rings = 0;
    if (contention->rings == 0)
        contention->since_ns = now_ns;
    contention->rings += from_here;
    if (contention->rings < CONTENDED_RINGS || now_ns < contention->next_move_ns)
        return false;
    contention->rings = 0;
    contention->next_move_ns = now_ns + MOVE_EVERY_NS;
    return true;
}

void affinity_move(void)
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
