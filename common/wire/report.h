/* The payloads of the replies to a status and to a verify. */
#ifndef BATON_COMMON_WIRE_REPORT_H
#define BATON_COMMON_WIRE_REPORT_H

#include "common/wire/configuration.h"
#include "common/wire/machine.h"

enum member_role {
    MEMBER_UNREACHABLE = 0,
    MEMBER_LEADER = 1,
    MEMBER_FOLLOWER = 2,
    MEMBER_CANDIDATE = 3,
    MEMBER_LEARNER = 4,
    MEMBER_RECOVERING = 5,
    MEMBER_BLANK = 6,
    MEMBER_FORKED = 7,
};

/* A member as the answering member last saw it, at most a heartbeat or so ago. */
struct member_report {
    int32_t index;
    int32_t role;
    int32_t writer; /* who may write its ring (a leader: itself), or NO_MEMBER */
    uint32_t reserved;
    uint64_t commit; /* an entry index, as is the next */
    uint64_t last;   /* in its log, committed or not */
};

struct status_report {
    int32_t self;
    int32_t leader; /* or NO_MEMBER */
    uint64_t epoch;
    uint64_t commit; /* entry indexes, as the answering member knows them */
    uint64_t oldest;
    uint32_t member_count;
    uint32_t level; /* the feature level in force */
    char fabric[16];
    char fabric_details[256]; /* its device and settings, for a person */
    char durability[16];
    char trouble[512]; /* why there is no leader, or what ails this member; or empty */
    struct member_report members[MAX_MEMBERS];
    struct configuration configuration; /* committed, with a row above for each of its members */

    /* A member from before machines sends none of the rest, which then reads as zeros. */
    uint64_t log_bytes;
    uint64_t held_from;              /* the oldest entry that the holder keeps on disk */
    char holder[MACHINE_NAME_BYTES]; /* of the log's start; empty if the kept entries hold it */
    uint64_t tails[MAX_MEMBERS];     /* the position where each row's log ends */
};

#define SHORTEST_STATUS_BYTES offsetof(struct status_report, log_bytes)

enum verify_state {
    VERIFY_UNREACHABLE = 0,
    VERIFY_GOOD = 1,
    VERIFY_DAMAGED = 2, /* after `checked`, and no peer had a good copy in time */
    VERIFY_DIFFERS = 3, /* its log is whole, but is another one */
    VERIFY_BEHIND = 4,  /* good as far as it goes, but it did not reach `through` in time */
    VERIFY_BUSY = 5,    /* with another member's request */
};

struct member_verdict {
    int32_t index;
    int32_t state;
    uint64_t first;   /* the oldest entry that it stores */
    uint64_t checked; /* the last entry found good */
    uint64_t mended;  /* damaged places that it fetched again from peers meanwhile */
};

struct verify_report {
    uint64_t through; /* the entry up to which the logs were compared */
    uint32_t member_count;
    uint32_t reserved;
    struct member_verdict members[MAX_MEMBERS];
};

#endif
