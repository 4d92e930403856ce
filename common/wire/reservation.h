/*
 * Two runs of one command in one epoch would pass the same fence. So a leader grants each command
 * to one host for all of its epoch. A reservation is a barrier with the question BARRIER_RESERVE
 * and this payload. The reply's value is a verdict.
 */
#ifndef BATON_COMMON_WIRE_RESERVATION_H
#define BATON_COMMON_WIRE_RESERVATION_H

#include <stdint.h>

#include "common/base/bounds.h"

/* Holders and standbys repeat their reservations. A holder that has not for so long has lapsed. */
#define RESERVATION_REPEAT_NS (250 * MILLISECOND)
#define RESERVATION_LAPSE_NS (2 * SECOND)

#define MAX_RESERVATIONS 1024

/* Both are hashes. */
struct reservation {
    uint64_t command;
    uint64_t host;
};

enum reservation_verdict {
    RESERVATION_LATE = 0, /* it was meant for another epoch */
    RESERVATION_GRANTED = 1,
    RESERVATION_TAKEN = 2,
    RESERVATION_TOO_MANY = 3,
};

#endif
