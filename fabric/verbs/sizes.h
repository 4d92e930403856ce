/* The depth of every queue, and what follows from those. */
#ifndef BATON_FABRIC_VERBS_SIZES_H
#define BATON_FABRIC_VERBS_SIZES_H

#include "common/bounds.h"
#include "common/remote.h"

/* Messages that may be on their way to a peer, or waiting there for its process. */
#define VERBS_MESSAGE_WINDOW 32

/* One credit, an empty message, stands for this many messages taken. */
#define VERBS_MESSAGES_PER_CREDIT 8
#define VERBS_MAX_CREDITS (VERBS_MESSAGE_WINDOW / VERBS_MESSAGES_PER_CREDIT)

#define VERBS_CONTROL_RECEIVES (VERBS_MESSAGE_WINDOW + VERBS_MAX_CREDITS)
#define VERBS_CONTROL_SENDS (VERBS_MESSAGE_WINDOW + VERBS_MAX_CREDITS + 1) /* and one read */

/* Half of a writer's queue is kept for writes with a token, as the contract promises. */
#define VERBS_RESERVED_WRITES (MAX_WRITES_IN_FLIGHT * MAX_WRITE_PIECES)
#define VERBS_WRITE_QUEUE (2 * VERBS_RESERVED_WRITES)

/* When queue pairs fail, every request completes, signalled or not. */
#define VERBS_COMPLETIONS \
    ((MAX_MEMBERS - 1) * (VERBS_CONTROL_RECEIVES + VERBS_CONTROL_SENDS + VERBS_WRITE_QUEUE))

/* What a device may lock besides our buffers: for its context and completions, and for a peer. */
#define VERBS_LOCKED_BYTES_SHARED MIB
#define VERBS_LOCKED_BYTES_PER_PEER MIB

#endif
