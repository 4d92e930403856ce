/* Carries an operator's order to recover to the best log, and has that member campaign. */
#ifndef BATON_MEMBER_RECOVERY_H
#define BATON_MEMBER_RECOVERY_H

#include "member/member.h"

struct recovery_order {
    uint64_t until_ns; /* zero if there is none */
    uint64_t retry_at_ns;
    uint64_t above;      /* the epoch is to be above this, so all must first raise their ceilings */
    uint32_t hops;       /* how often it may still be passed on to a member with a better log */
    bool is_source;      /* whatever the ranks say: the best by them lacks what is committed here */
    bool accepts_damage; /* the operator was shown this log as far as it can be read */
};

/* Says whether a recovery is needed and possible, and whose log it takes. `act` starts it. */
enum reply_status recovery_request(struct member *node, bool act, int *source);

void recovery_receive(struct member *node, int peer, const void *bytes, size_t length);
void recovery_tend(struct member *node);

#endif
