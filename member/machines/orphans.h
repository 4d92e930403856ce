/* Tells the leader of leases whose processes have died on this host. */
#ifndef BATON_MEMBER_MACHINES_ORPHANS_H
#define BATON_MEMBER_MACHINES_ORPHANS_H

#include "member/machines/commands.h"

/* Beyond so many at once, the oldest are told of only once. */
#define MAX_ORPHANS 256

/*
 * Nothing answers, since a lease that is missed still ends by its time. Each is repeated for a
 * while, in case the leader changes, or the grant was still on its way.
 */
struct orphans {
    struct commands *commands;
    size_t count;
    int64_t leases[MAX_ORPHANS];
    uint64_t died_ns[MAX_ORPHANS];
    uint64_t told_ns;
    uint64_t told_epoch;
};

void orphans_add(struct orphans *orphans, int64_t lease);

/* Every heartbeat, and after news of the leader. */
void orphans_tend(struct orphans *orphans);

void orphans_receive(struct orphans *orphans, const void *bytes, size_t length);

#endif
