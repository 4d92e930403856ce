/* The words that election and consensus share: epochs, roles, standings and sets of members. */
#ifndef BATON_COMMON_WIRE_MEMBER_H
#define BATON_COMMON_WIRE_MEMBER_H

#include <stdbool.h>
#include <stdint.h>

#include "common/base/bounds.h"

enum role {
    ROLE_FOLLOWER = 0,
    ROLE_CANDIDATE = 1,
    ROLE_LEADER = 2
};

enum standing {
    STANDING_BLANK = 0,      /* may have forgotten its promises: grants nothing */
    STANDING_RECOVERING = 1, /* may have lost entries: takes writes, but has no vote */
    STANDING_SOUND = 2,
    STANDING_FORKED = 3, /* the cluster contradicts what it knows to be committed: takes no part */
};

/* An epoch belongs to the member whose index is in its low bits. The value 15 is nobody's. */
#define EPOCH_OWNER_MASK ((uint64_t)15)

static inline int epoch_owner(uint64_t epoch)
{
    uint64_t owner = epoch & EPOCH_OWNER_MASK;
    return epoch == 0 || owner >= MAX_MEMBERS ? NO_MEMBER : (int)owner;
}

static inline uint64_t epoch_above(uint64_t epoch, int owner)
{
    return (epoch | EPOCH_OWNER_MASK) + 1 + (uint64_t)owner;
}

/* Orders logs as votes do: by the epoch of the last record, then by length. */
static inline bool log_is_ahead(uint64_t last_epoch, uint64_t tail, uint64_t other_last_epoch,
                                uint64_t other_tail)
{
    return last_epoch != other_last_epoch ? last_epoch > other_last_epoch : tail > other_tail;
}

/* NO_MEMBER gives the one bit that no set of members has. */
static inline uint16_t member_bit(int member)
{
    return (uint16_t)(1U << ((unsigned)member & 15U));
}

static inline bool has_member(uint16_t set, int member)
{
    return member >= 0 && member < MAX_MEMBERS && (set & member_bit(member)) != 0;
}

static inline uint16_t without_member(uint16_t set, int member)
{
    return set & (uint16_t)~member_bit(member);
}

static inline bool is_majority(uint16_t set, uint16_t members)
{
    return 2 * __builtin_popcount(set & members) > __builtin_popcount(members);
}

/*
 * Rule 8: whether these votes elect. A member that is in doubt may have lost the end of its log, so
 * its vote counts only if every other voter, and so whoever else holds that end, has voted too.
 */
static inline bool is_quorum(uint16_t votes, uint16_t in_doubt, uint16_t voters)
{
    return is_majority(votes & ~in_doubt, voters) ||
           ((voters & ~votes) == 0 && __builtin_popcount(voters) > 1);
}

/* The lowest member of the set with an index above `after`, or NO_MEMBER. */
static inline int next_member(uint16_t set, int after)
{
    unsigned rest = (unsigned)set >> (unsigned)(after + 1);
    return rest == 0 ? NO_MEMBER : after + 1 + __builtin_ctz(rest);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the first use of `member` declares it */
#define FOR_MEMBERS(member, set)                                          \
    for (int member = next_member(set, NO_MEMBER); (member) != NO_MEMBER; \
         (member) = next_member(set, member))
/* NOLINTEND(bugprone-macro-parentheses) */

struct members_text {
    char text[sizeof "members" + MAX_MEMBERS * sizeof " 14,"];
};

/* For a log line: "member 2", or "members 0, 2". */
static inline struct members_text members_text(uint16_t set)
{
    struct members_text list = {"members"};
    char *end = list.text + sizeof "member" - (__builtin_popcount(set) == 1);
    FOR_MEMBERS (member, set) {
        *end++ = ' ';
        if (member >= 10)
            *end++ = '1';
        *end++ = (char)('0' + member % 10);
        if (next_member(set, member) != NO_MEMBER)
            *end++ = ',';
    }
    return list;
}

#endif
