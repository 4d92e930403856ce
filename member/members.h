/* Rule 11 around the log: keeping up with the list of members, and changing it as leader. */
#ifndef BATON_MEMBER_MEMBERS_H
#define BATON_MEMBER_MEMBERS_H

#include "member/member.h"

struct intake;

struct members {
    struct configuration shown; /* the committed list that links and liveness go by */
    bool unlisted;              /* a peer's list lacks this member, which has never been in one */
    uint32_t told[MAX_MEMBERS]; /* the version last sent to each over its present link */
};

/* Brings links, liveness and the saved state in line with the log's lists. */
void members_tend(struct member *node);

/* Sends the committed list to the peers whose beats show an older one. */
void members_spread(struct member *node);
void members_receive(struct member *node, const void *bytes, size_t length);

/* changes.c, for a leader: takes a REQUEST_ADD_MEMBER or REQUEST_REMOVE_MEMBER. Gives true. */
bool changes_take(struct intake *intake);

/* Promotes a learner that has caught up. */
void changes_promote(struct member *node);

#endif
