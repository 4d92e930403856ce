/* Acts on the election's advice, and takes a member through handovers, standings and stopping. */
#ifndef BATON_MEMBER_STEER_H
#define BATON_MEMBER_STEER_H

#include "member/member.h"

enum stop_stage {
    STOP_NOT_ASKED,
    STOP_LEAVING, /* handing over, and answering what is in flight */
    STOP_SEALING, /* has withdrawn for good, and is syncing */
};

/* The work that a leader had at some heartbeat. */
struct backlog {
    uint64_t epoch;
    uint64_t tail;
    uint64_t sync_wanted;
    uint64_t round;
    uint64_t fed;
};

struct steering {
    uint64_t leader_epoch; /* of the leader to which requests can go now, or zero */
    uint16_t was_alive;

    int successor; /* of a handover in progress, or NO_MEMBER */
    uint64_t handover_epoch;
    uint64_t handover_ends_ns;
    uint64_t next_handover_ns; /* a handover that failed is not tried again at once */
    bool draining;             /* appends wait, so that the successor can catch up */

    bool ring_was_full; /* since the last heartbeat */
    struct backlog backlog;
    uint64_t stalled_ns;
    uint64_t unfit_until_ns;

    uint64_t run_ends_ns;
    uint64_t run_synced; /* how far the log was synced when this run was counted */

    enum stop_stage stop;
    uint64_t leave_by_ns;
    uint64_t quiet_since_ns;
};

/* How long a disk or a commit may stall before the member gives up on leading. */
uint64_t steer_patience_ns(const struct member *node);

/* As a leader, or as a candidate. That is forgotten in time, since its cause may have passed. */
bool steer_has_failed_lately(const struct member *node);

/* Looks at everything, and acts. `tick` says that a heartbeat has passed. */
void steer(struct member *node, bool tick);

/* Starts handing over to a live, sound peer. */
void steer_begin_handover(struct member *node, int successor);

/* beats.c: brings this member's beat up to date, and shows it if it matters or `tick` is set. */
void beats_show(struct member *node, bool tick);
void beats_take(struct member *node, int peer, const void *bytes, size_t length);
void beats_receive(struct member *node, int peer, const void *bytes, size_t length);

#endif
