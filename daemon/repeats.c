#include "daemon/repeats.h"

#include <stddef.h>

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

bool repeats_admit(struct repeats *repeats, uint64_t key, uint64_t now_ns, uint64_t *hidden)
{
    struct repeat *event = find_event(repeats, key);
    event->seen_ns = now_ns;
    if (event->paid_ns > now_ns + (REPEATS_BURST - 1) * REPEATS_INTERVAL_NS) {
        event->hidden++;
        return false;
    }
    event->paid_ns = max_u64(event->paid_ns, now_ns) + REPEATS_INTERVAL_NS;
    *hidden = event->hidden;
    event->hidden = 0;
    return true;
}
