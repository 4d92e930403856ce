/* The reservations (common/wire/reservation.h) that this member has granted as leader. */
#ifndef BATON_MEMBER_RESERVATIONS_H
#define BATON_MEMBER_RESERVATIONS_H

#include <stdbool.h>
#include <stddef.h>

#include "common/wire/reservation.h"

struct intake;

struct granted_reservation {
    struct reservation reservation;
    uint64_t repeated_ns;
};

struct reservations {
    uint64_t epoch;
    size_t count;
    struct granted_reservation granted[MAX_RESERVATIONS];
};

/* For an established leader. Gives true, as the request has left the queue. */
bool reservations_take(struct intake *intake);

#endif
