/* What a leader appends for machines. Each call gives false, with nothing done, if it must wait. */
#ifndef BATON_CONSENSUS_MACHINES_H
#define BATON_CONSENSUS_MACHINES_H

#include "consensus/proposal.h"

/* Rule 14: REPLY_OK once they may be appended, REPLY_RETRY if that is near, or REPLY_REFUSED. */
enum reply_status replica_allows_machines(const struct replica *replica);

/* Rule 15. It may hold nothing that the latest registry, or the log's start, has given up. */
bool replica_append_registry(struct replica *replica, const struct registry *registry);

/* A snapshot of one chunk, and behind it the registry that names it: no trim can come between. */
bool replica_append_snapshot(struct replica *replica, uint64_t id, struct slice chunk,
                             const struct registry *registry);

/* Appends the registry again if a follower may be without it. */
void replica_restate_registry(struct replica *replica);

/* In as many records as it takes. `record` has its producer and sequence. */
bool replica_append_command(struct replica *replica, struct record record, struct slice command);

/* A chunk, a carried entry or its label. */
bool replica_append_bulk(struct replica *replica, struct record record, struct slice payload);

/* Answers once all that is in the log now has committed. */
struct proposal replica_await_tail(const struct replica *replica, uint64_t value);

/* The position that a command is dated by, or zero if that may be one of another log. */
uint64_t replica_command_date(const struct replica *replica, const struct append_body *body);

#endif
