/* This member's view of the cluster, for `baton status`, and what is wrong in words. */
#ifndef BATON_MEMBER_STATUS_H
#define BATON_MEMBER_STATUS_H

#include "member/machines/applier.h"
#include "member/peers.h"

struct member_status {
    struct context *context;
    const struct member_peers *peers;
    const struct disk *disk;
    const struct applier *applier;

    /* The latest handshake with a peer that ended in a refusal. */
    struct {
        int peer;
        uint64_t until_ns;
        uint64_t fork_until_ns; /* of the latest that was for a fork */
        struct error why;
    } refusal;
};

void status_note_refusal(struct member_status *status, int peer, bool is_fork, const char *why);
void status_fill(const struct member_status *status, struct status_report *report);

/* Whether the report's trouble is this member's own, and not a peer's. */
bool status_is_troubled(const struct member_status *status);

/* Whether it has no leader because logs have forked: its own, or those that an election needs. */
bool status_is_halted_by_fork(const struct member_status *status);

/* Adds to `text` why there is no leader, or what ails this member or a peer. */
void status_tell_trouble(const struct member_status *status, char *text, size_t capacity);

#endif
