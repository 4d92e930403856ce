/* Keeps the links and the election in step with the committed list of members, and spreads that. */
#ifndef BATON_MEMBER_MEMBERS_H
#define BATON_MEMBER_MEMBERS_H

#include "member/peers.h"

struct members {
    struct context *context;
    struct member_peers *peers;
    struct member_sessions *sessions;
    struct configuration shown; /* the one that links and liveness go by */
    uint32_t told[MAX_MEMBERS]; /* the version last sent to each over its present link */
};

void members_tend(struct members *members);
void members_on_link_up(struct members *members, int peer);

/* Sends the list to the peers whose beats show an older one. */
void members_spread(struct members *members);

/* Each takes in a peer's list. */
void members_hear_of(struct members *members, struct identity peer,
                     const struct configuration *configuration);
void members_receive(struct members *members, const void *bytes, size_t length);

#endif
