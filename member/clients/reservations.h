/* The reservations (common/wire/reservation.h) that this member has granted as leader. */
#ifndef BATON_MEMBER_CLIENTS_RESERVATIONS_H
#define BATON_MEMBER_CLIENTS_RESERVATIONS_H

#include "common/wire/reservation.h"
#include "consensus/proposal.h"
#include "member/handover.h"

struct granted_reservation {
    struct reservation reservation;
    uint64_t repeated_ns;
};

struct reservations {
    uint64_t epoch;
    size_t count;
    struct granted_reservation granted[MAX_RESERVATIONS];
};

/* For an established leader. */
struct proposal reservations_take(struct reservations *reservations,
                                  const struct handover *handover, uint64_t wanted_epoch,
                                  struct slice payload);

#endif
