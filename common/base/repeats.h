/* Decides which occurrences of a repeating event are worth a line in the log. */
#ifndef BATON_COMMON_BASE_REPEATS_H
#define BATON_COMMON_BASE_REPEATS_H

#include <stdbool.h>

#include "common/base/bounds.h"

#define REPEATS_EVENTS 128

/* An event gets a burst of lines, and then one more for each interval that passes. */
struct pace {
    uint64_t burst;
    uint64_t interval_ns;
};

/* Whether an event gets a line now. `paid_ns` starts at zero, and is as in struct repeat. */
bool pace_admit(struct pace pace, uint64_t *paid_ns, uint64_t now_ns);

struct repeat {
    uint64_t key;
    uint64_t seen_ns;
    uint64_t paid_ns; /* when the lines shown so far will all have been earned back */
};

/* Starts out zeroed. When it is full, the event that was seen longest ago is forgotten. */
struct repeats {
    struct repeat events[REPEATS_EVENTS];
};

/* Whether to show the event. */
bool repeats_admit(struct repeats *repeats, struct pace pace, uint64_t key, uint64_t now_ns);

/* The event was shown without asking, so it has no line to spare. */
void repeats_exhaust(struct repeats *repeats, struct pace pace, uint64_t key, uint64_t now_ns);

#endif
