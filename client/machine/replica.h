/* Keeps a replica's state in step with the log. Failures set the replica's message. */
#ifndef BATON_CLIENT_MACHINE_REPLICA_H
#define BATON_CLIENT_MACHINE_REPLICA_H

#include "client/machine/machine.h"

/* For the leader's word on a snapshot, in a call that may block. */
#define TURN_WAIT_NS (250 * MILLISECOND)

/* A replica that has not been found caught up for this long may be far behind. */
#define LONG_AWAY_NS SECOND

/* Registers the machine, and finds where to begin. */
enum baton_code machine_start(struct baton_machine *machine);

/* The final code, with its message, or BATON_OK. */
enum baton_code replica_health(struct baton_machine *machine);

/* Asks the leader how far the log reaches, and whether it still has this machine. It blocks. */
enum baton_code replica_check_in(struct baton_machine *machine);

/* Applies one batch of entries, or does what must come before. BATON_AGAIN at `until_ns`. */
enum baton_code replica_step(struct baton_machine *machine, uint64_t until_ns);

/* Whether the state is that of the log, through all that is known to be committed. */
bool replica_is_caught_up(const struct baton_machine *machine);

enum baton_code replica_catch_up(struct baton_machine *machine, uint64_t until_ns);

/* Sees to snapshots, if it is caught up. */
void machine_tend(struct baton_machine *machine, uint64_t wait_ns);

#endif
