/* The links with the other members, and what a peer's coming and going means here. */
#ifndef BATON_MEMBER_PEERS_H
#define BATON_MEMBER_PEERS_H

#include "member/clients/forward.h"
#include "member/clients/verify.h"
#include "member/meter.h"

struct member_peers {
    struct context *context;
    struct liveness *liveness;
    struct forwarder *forwarder;
    struct verifier *verifier;
    struct peer_counts *counts;
    uint16_t linked;
    uint16_t was_alive;
    uint32_t drops[MAX_MEMBERS]; /* of each peer's link, since it was last up */
};

void peer_on_link_up(struct member_peers *peers, int peer);
void peer_on_link_down(struct member_peers *peers, int peer, const char *why);
void peer_on_crash(struct member_peers *peers, int peer);
void peer_on_closed(struct member_peers *peers, int peer);

/* The second is for a peer that has done nothing wrong. */
void peer_drop_link(struct member_peers *peers, int peer, const char *why);
void peer_end_link(struct member_peers *peers, int peer);

/* Acts on those that have come alive, or fallen silent. */
void peer_review_all(struct member_peers *peers);

#endif
