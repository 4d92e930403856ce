/*
 * A list of members (rule 11). The committed ones of a generation form one sequence, each differing
 * from the one before in one member. A cluster that is restored from a backup begins a generation.
 */
#ifndef BATON_COMMON_ROSTER_H
#define BATON_COMMON_ROSTER_H

#include <stddef.h>

#include "common/member.h"

#define SEAT_ADDRESS_BYTES 256

/* A member's place in a list. An index can be used again, so it does not tell one from another. */
struct seat {
    uint32_t since; /* the version that added it; zero in a provisional list */
    uint16_t port;
    uint16_t reserved;
    char address[SEAT_ADDRESS_BYTES]; /* a name or a numeric address, without brackets */
};

struct roster {
    uint64_t generation;
    uint32_t version; /* zero: provisional, which is the hosts file's */
    uint16_t members; /* a bit for each index, as is the next */
    uint16_t voters;  /* the rest are learners */
    struct seat seats[MAX_MEMBERS];
    /* The era of the log in which it was made, and the last version before that era's first. */
    uint64_t era;
    uint64_t era_after;
};

/* Encoded: the first 16 bytes; for each member 8 bytes and its address; the last 16, if not zero.
 */
#define ROSTER_HEAD_BYTES offsetof(struct roster, seats)
#define ROSTER_ERA_BYTES (sizeof(struct roster) - offsetof(struct roster, era))
#define ROSTER_MAX_BYTES \
    (ROSTER_HEAD_BYTES + (size_t)MAX_MEMBERS * (8 + SEAT_ADDRESS_BYTES) + ROSTER_ERA_BYTES)

static inline bool roster_is_newer(const struct roster *roster, const struct roster *other)
{
    return roster->generation != other->generation ? roster->generation > other->generation
                                                   : roster->version > other->version;
}

/* Gives the length. */
size_t roster_encode(const struct roster *roster, uint8_t bytes[ROSTER_MAX_BYTES]);

/* Takes untrusted bytes, and ignores any that follow. False leaves `roster` undefined. */
bool roster_decode(struct roster *roster, const void *bytes, size_t length);

/* Whether text of that length can be an address: printable, with no spaces. */
bool seat_address_is_valid(const char *address, size_t length);

bool seat_has_same_address(const struct seat *seat, const struct seat *other);

/* Whether both list `member`, and mean the same one by it. */
bool roster_agrees_on(const struct roster *roster, const struct roster *other, int member);

/* The member with that address and port, or NO_MEMBER. */
int roster_find(const struct roster *roster, const struct seat *seat);

/* Makes the list the next version, in `era`. Seats that are new are stamped with it. */
void roster_advance(struct roster *roster, uint64_t era);

enum roster_verdict {
    MEETING_LINK,
    MEETING_BEHIND,    /* no link until one has taken in the other's list, or has left */
    MEETING_STRANGERS, /* the lists differ, and neither overrides the other */
};

/* What two members do who have shown each other their committed lists. Both get the same answer. */
enum roster_verdict roster_meet(const struct roster *ours, int self, const struct roster *theirs,
                                int peer);

#endif
