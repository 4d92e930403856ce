#include "common/base/repeats.h"

#include <stddef.h>

bool pace_admit(struct pace pace, uint64_t *paid_ns, uint64_t now_ns)
{
    if (*paid_ns > now_ns + (pace.burst - 1) * pace.interval_ns)
        return false;
    *paid_ns = max_u64(*paid_ns, now_ns) + pace.interval_ns;
    return true;
}

static struct repeat *find_event(struct repeats *repeats, uint64_t key)
{
    struct repeat *oldest = &repeats->events[0];
    for (size_t i = 0; i < REPEATS_EVENTS; i++) {
        struct repeat *event = &repeats->events[i];
        if (event->key == key)
            return event;
        if (event->seen_ns < oldest->seen_ns)
            oldest = event;
    }
    *oldest = (struct repeat){.key = key};
    return oldest;
}

bool repeats_admit(struct repeats *repeats, struct pace pace, uint64_t key, uint64_t now_ns)
{
    struct repeat *event = find_event(repeats, key);
    event->seen_ns = now_ns;
    return pace_admit(pace, &event->paid_ns, now_ns);
}

void repeats_exhaust(struct repeats *repeats, struct pace pace, uint64_t key, uint64_t now_ns)
{
    find_event(repeats, key)->paid_ns = now_ns + pace.burst * pace.interval_ns;
}
