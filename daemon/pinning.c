#include "daemon/pinning.h"

#include <sched.h>

_Static_assert(MAX_CPU < CPU_SETSIZE, "a set has room for every processor that may be named");

int pinning_take(const struct config *config, struct error *error)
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
int pinning_reserve(const struct config *config, struct error *error)
{
    if (config->cpu == NO_CPU)
        return 0;
    cpu_set_t others;
    if (sched_getaffinity(0, sizeof others, &others) != 0)
        return error_system(error, "cannot tell which processors this process may use");
    if (pinning_take(config, error) != 0)
        return -1;
    CPU_CLR((size_t)config->cpu, &others);
    if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) != 0)
        return error_system(error, "cannot keep the other threads off processor %d", config->cpu);
    return 0;
}
