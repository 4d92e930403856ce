/* What a member shows of itself. Peers read it one-sidedly, every heartbeat. */
#ifndef BATON_COMMON_WIRE_BEAT_H
#define BATON_COMMON_WIRE_BEAT_H

#include <stdint.h>

#include "common/wire/member.h"

enum beat_flag {
    BEAT_UNFIT = 1 << 0,    /* would lead badly: others go first */
    BEAT_LEAVING = 1 << 1,  /* is stopping, and will not lead */
    BEAT_LEARNER = 1 << 2,  /* may not lead */
    BEAT_IN_DOUBT = 1 << 3, /* see is_quorum() */
    BEAT_DISPUTES = 1 << 4, /* its log and another's cannot both be right */
    BEAT_PARTIAL = 1 << 5,  /* its log has yet to reach the machines' snapshots */
};

struct beat {
    uint64_t checksum; /* of the rest, since a read can tear */
    uint64_t counter;
    uint64_t era; /* of its last committed record */
    uint64_t promise;
    uint64_t ceiling;
    uint64_t seen_promise; /* the highest in the beats that it has read */
    uint64_t last_epoch;   /* with the next, its log's rank */
    uint64_t tail;
    uint64_t backs; /* the epoch of the leader or candidate that it stands by, or zero */
    uint64_t commit_index;
    uint64_t last_index;
    uint64_t oldest_index; /* entries before it are trimmed, or a user has asked for that */
    uint16_t hears;        /* a bit for each member that it holds to be alive */
    uint8_t level;         /* the highest feature level that it knows */
    uint8_t standing;
    uint8_t role;
    uint8_t flags;
    int16_t writer;                 /* who may write its ring, or NO_MEMBER */
    uint32_t configuration_version; /* of the list of members that it knows to be committed */
    uint16_t listed;                /* the members of the latest list in its log */
    uint16_t voters;                /* of that list */
    uint64_t run_count;             /* with the next, its run: for those in `sighted_by` to note */
    uint32_t run_id;
    uint16_t sighted_by;
    uint16_t heard; /* those whose beat and sighting it has had since it started */
};
_Static_assert(sizeof(struct beat) == 128, "the beat is an exchanged format");

#endif
