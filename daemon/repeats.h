/* Decides which occurrences of a repeating event are worth a line in the log. */
#ifndef BATON_DAEMON_REPEATS_H
#define BATON_DAEMON_REPEATS_H

#include <stdbool.h>

#include "common/bounds.h"

/* An event gets a burst of lines, and then one more for each interval that passes. */
#define REPEATS_BURST 4
#define REPEATS_INTERVAL_NS (30 * SECOND)
#define REPEATS_EVENTS 128

struct repeat {
    uint64_t key;
    uint64_t seen_ns;
    uint64_t paid_ns; /* when the lines shown so far will all have been earned back */
    uint64_t hidden;
};

/* Starts out zeroed. When it is full, the event that was seen longest ago is forgotten. */
struct repeats {
    struct repeat events[REPEATS_EVENTS];
};

/* Whether to show the event; if so, `*hidden` counts its occurrences since it was last shown. */
bool repeats_admit(struct repeats *repeats, uint64_t key, uint64_t now_ns, uint64_t *hidden);

#endif
