/* A clean stop: hand over, answer what is in flight, revoke, sync, and mark the state clean. */
#ifndef BATON_MEMBER_STOP_H
#define BATON_MEMBER_STOP_H

#include "member/clients/forward.h"
#include "member/disk/copy.h"

struct stop {
    struct context *context;
    struct handover *handover;
    const struct forwarder *forwarder;
    const struct copier *copier;
    uint64_t leave_by_ns;
    uint64_t quiet_since_ns;
};

void stop_begin(struct stop *stop);
void stop_tend(struct stop *stop);

#endif
