/* What members tell each other, beside writing each other's rings. */
#ifndef BATON_CONSENSUS_MESSAGE_H
#define BATON_CONSENSUS_MESSAGE_H

#include "common/wire/remote.h"
#include "consensus/outline.h"

/* Unknown kinds are ignored, and so are bytes beyond a known layout. */
enum message_kind {
    MESSAGE_VOTE_REQUEST = 1,
    MESSAGE_VOTE_REPLY = 2,
    MESSAGE_GRANT_REQUEST = 3,
    MESSAGE_GRANT_REPLY = 4,
    MESSAGE_REPORT = 5,
    MESSAGE_NUDGE = 6,
    MESSAGE_HANDOVER = 7, /* a bare head: the leader of `epoch` asks the receiver to campaign */
    MESSAGE_SIGHTING = 8,
    MESSAGE_RECOVER = 71, /* an operator's order, on its way to the best log */
    MESSAGE_PRODUCERS_REQUEST = 80,
    MESSAGE_PRODUCERS_REPLY = 81,
    MESSAGE_DROP = 82, /* an operator has asked to drop a machine */

    /* These are member/'s, and never reach the replica. */
    MESSAGE_BEAT = 64,
    MESSAGE_FORWARDED_REQUESTS = 65,
    MESSAGE_FORWARDED_REPLIES = 66,
    MESSAGE_REPAIR_REQUEST = 67,
    MESSAGE_REPAIR_REPLY = 68,
    MESSAGE_VERIFY_REQUEST = 69,
    MESSAGE_VERIFY_REPLY = 70,
    MESSAGE_CONFIGURATION = 72,
    MESSAGE_CHANNEL = 73,
    MESSAGE_ORPHANS = 74,
    MESSAGE_USERS = 75,
};

enum message_flag {
    VOTE_FOR_HANDOVER = 1 << 0,  /* request: the sitting leader asked for this campaign */
    VOTE_GIVEN = 1 << 1,         /* reply */
    VOTE_FOR_RECOVERY = 1 << 2,  /* request: an operator ordered this campaign */
    VOTE_DISPUTED = 1 << 3,      /* reply: the candidate's log lacks what is committed here */
    VOTE_IN_DOUBT = 1 << 4,      /* reply: see is_quorum() */
    GRANT_ESTABLISHED = 1 << 5,  /* request: the leader has committed a record of its own */
    GRANT_FOR_RECOVERY = 1 << 6, /* request: it has not, and that record names a recovery */
    GRANT_NO_MACHINES = 1 << 7,  /* request: their level is in force, and none is registered */
    GRANT_NEEDS_ALL = 1 << 8,    /* request: no majority is left without GRANT_WOULD_RESTART */
};

struct message_head {
    uint32_t kind;
    uint32_t flags;
    uint64_t epoch;
};

struct recover_message {
    struct message_head head;
    uint64_t shown_last;
};

struct drop_message {
    struct message_head head;
    uint64_t machine_id;
};

struct vote_request {
    struct message_head head;
    struct log_rank rank;
    struct outline outline;
};

struct grant_request {
    struct message_head head;
    uint64_t id;
    uint64_t tail;
    struct log_rank inherited; /* the log with which the leader was elected */
    struct ticket ticket;
    uint64_t configuration_version; /* of the leader's committed list of members */
    uint64_t level;                 /* in force */
    uint64_t proposed_level;
    struct outline outline;
    struct log_hold hold; /* of its machines. A leader that knows only level 1 leaves it out */
};

#define FIRST_GRANT_REQUEST_BYTES offsetof(struct grant_request, hold)

enum grant_verdict {
    GRANT_GIVEN = 1,
    GRANT_REFUSED = 2,
    GRANT_NEEDS_SPANS = 3,   /* ask again with a window around `last_epoch` */
    GRANT_AHEAD = 4,         /* this log is better than the one that the recovery took */
    GRANT_WOULD_RESTART = 5, /* it would have to give up its log, for a recovery yet to commit */
};

struct grant_reply {
    struct message_head head;
    uint64_t id;
    uint64_t verdict;
    uint64_t last_epoch;
    struct log_point tail;
    uint64_t stored;
    uint64_t synced;
    uint64_t ring_bytes;
    uint64_t ring_counts;
    struct ticket ticket;
};

/* How far the follower's disk has got, under the grant with that id. */
struct report {
    struct message_head head;
    uint64_t id;
    uint64_t stored;
    uint64_t synced;
    uint64_t ring_counts;
    uint64_t awaited; /* unless zero, a reader waits there for the commit to reach this position */
};

/* Rule 13: the receiver's latest run that the sender knows of. Nothing else is heeded before it. */
struct sighting_message {
    struct message_head head;
    struct sighting run;
};

/* Writes wake nobody. This asks a follower to look at its ring now, and to sync up to a point. */
struct nudge {
    struct message_head head;
    uint64_t sync_to;
    struct log_point commit; /* as in the commit slot, which may be a while behind */
};

/* At the start of the granted region, so that followers learn of commits without a new entry. */
struct commit_slot {
    uint64_t checksum;
    uint64_t epoch;
    struct log_point commit;
};

static inline uint64_t commit_slot_checksum(const struct commit_slot *slot)
{
    return checksum_of(&slot->epoch, sizeof *slot - sizeof slot->checksum, 0);
}

/* Copies a received message into its layout. False if it is too short to be one. */
static inline bool message_take(void *layout, size_t size, const void *bytes, size_t length)
{
    if (length < size)
        return false;
    memcpy(layout, bytes, size);
    return true;
}

_Static_assert(sizeof(struct grant_request) <= MAX_MESSAGE_BYTES, "must fit a message");
_Static_assert(sizeof(struct commit_slot) <= COPIED_PIECE_BYTES, "is posted from the stack");

#endif
