/* When a replica saves: it asks the leader for the turn now and then, and freezes if it gets it. */
#ifndef BATON_CLIENT_MACHINE_SNAPSHOTS_H
#define BATON_CLIENT_MACHINE_SNAPSHOTS_H

#include "client/machine/save.h"

enum snapshot_stage {
    SNAPSHOT_IDLE,
    SNAPSHOT_ASKING,
    SNAPSHOT_SAVING,
};

/* Starts zeroed, but for the first two fields of `save`. */
struct snapshots {
    enum snapshot_stage stage;
    uint64_t seen_bytes; /* of entries, since it last asked */
    uint64_t asked_ns;
    uint64_t barred_until_ns;
    uint64_t failures; /* of its own, since the last success */
    uint64_t saved;
    struct error trouble;
    struct save save;
};

/*
 * Moves things on, and waits for the leader's answer for `wait_ns` at most. The state must be the
 * one that `order` describes, in the log with that lineage. False if the leader has another log, or
 * does not know the machine.
 */
bool snapshots_tend(struct snapshots *snapshots, struct snapshot_order order,
                    struct lineage lineage, uint64_t now_ns, uint64_t wait_ns);

/* Has the next tending ask, if any entry has been seen since the last. */
void snapshots_hurry(struct snapshots *snapshots);

/* Lets a save go on for `wait_ns`, and then abandons it. Its view is released on return. */
void snapshots_finish(struct snapshots *snapshots, uint64_t wait_ns);

/* Abandons any save, without waiting. */
void snapshots_abandon(struct snapshots *snapshots);

#endif
