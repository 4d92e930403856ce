/* A leader carries kept entries forward (carried.h), once spent commands outweigh them. */
#ifndef BATON_MEMBER_MACHINES_CARRIER_H
#define BATON_MEMBER_MACHINES_CARRIER_H

#include "member/handover.h"
#include "member/machines/carried.h"
#include "member/machines/playback.h"
#include "member/machines/registrar.h"

struct carrier {
    struct context *context;
    const struct handover *handover;
    struct playback playback;
    struct draft_snapshot draft; /* its epoch is zero unless it is carrying */
    uint64_t first_index;
    uint64_t last_index;
    uint64_t command_bytes;       /* the key store's count, when it began */
    uint64_t earlier_end;         /* while it reads the earlier copies: where those end */
    struct carried_place reading; /* among those */
    struct carried_place written;
    uint64_t due_ns; /* for carrier_tend() */
};

/* On any member. True if there is more to do at once. */
bool carrier_tend(struct carrier *carrier);

static inline bool carrier_is_busy(const struct carrier *carrier)
{
    return carrier->draft.epoch != 0;
}

#endif
