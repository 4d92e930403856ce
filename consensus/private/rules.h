/* What the files of the replica call in each other. Each uses only those above it here. */
#ifndef BATON_CONSENSUS_PRIVATE_RULES_H
#define BATON_CONSENSUS_PRIVATE_RULES_H

#include "consensus/private/replica.h"

/* Every voter is among them or is this member, since it was a learner in a committed list first. */
static inline uint16_t replica_peers(const struct replica *replica)
{
    return without_member(replica->log.history.membership.settled.members, replica->self);
}

static inline struct message_head message_head(uint32_t kind, uint64_t epoch)
{
    return (struct message_head){.kind = kind, .epoch = epoch};
}

static inline bool replica_send(struct replica *replica, int peer, const void *message,
                                size_t length)
{
    return replica->io.send(replica->io.context, peer, message, length);
}

#define NOTE(replica, ...) (replica)->io.note((replica)->io.context, __VA_ARGS__)

/* role.c */
bool role_believe_commit(struct replica *replica, struct log_point told);

/* May leave the member recovering, so a caller that needs it sound looks again. */
void role_revoke(struct replica *replica);

/* For one that is not forked, and is or will be a follower. */
void role_lower_standing(struct replica *replica, enum standing standing);
void role_drop_follower(struct replica *replica, int peer);
void feed_release(struct follower *follower);

/* Rule 7. False, with nothing changed, if `epoch` is above the ceiling. */
bool replica_raise_promise(struct replica *replica, uint64_t epoch);

/* Whether this member campaigns or leads in a recovery that has yet to commit. */
bool replica_is_recovering_cluster(const struct replica *replica);

/* commit.c. A read is linearizable once the round that began after it is confirmed. */
void commit_count(struct replica *replica); /* the next also has the followers looked after */
void commit_advance(struct replica *replica);
uint64_t replica_majority_synced(const struct replica *replica);
uint64_t replica_begin_round(struct replica *replica);
bool replica_round_confirmed(const struct replica *replica, uint64_t round);

/* feed.c. Whether the follower's next bytes should come from the segments rather than the ring. */
bool feed_is_needed(const struct replica *replica, const struct follower *follower);
void feed_start(struct replica *replica);

/* replicate.c. False if the ring has no room now. */
bool replica_append(struct replica *replica, struct record *record, struct slice payload);

/* Entries that end by this position need none of its precautions, and may go in by the second. */
uint64_t replica_clear_end(const struct replica *replica);
bool replicate_make_room(struct replica *replica, uint64_t bytes); /* for so many more of them */
void replica_add(struct replica *replica, struct record *record, struct slice payload);

/* standing.c. The first gives up all but that much, if this member claims more. */
void standing_lower(struct replica *replica, enum standing standing);
void standing_put_in_force(struct replica *replica, enum standing saved);
void standing_fork(struct replica *replica, int leader, uint64_t common_index);
void standing_set_goal(struct replica *replica, uint64_t position);
bool standing_admits_loss(struct replica *replica);
void standing_on_sighting(struct replica *replica, int peer, struct sighting run);
void standing_tend(struct replica *replica);

/* blank.c */
void blank_count_read(struct replica *replica, int peer);
void blank_hear_newcomers_first(struct replica *replica, const struct configuration *configuration);
void blank_tend(struct replica *replica);

/* damage.c. Giving up sets the log aside from the damage on, once the disk allows that. */
void damage_give_up(struct replica *replica, struct log_point at, bool even_committed);
void damage_tend(struct replica *replica);

/* The first place from that position on of which no peer has a copy, or NULL. */
const struct damage *damage_first_hopeless(const struct replica *replica, uint64_t from);

static inline const struct damage *damage_in_turn(const struct replica *replica)
{
    return &replica->damage[replica->damage_turn];
}

/* level.c */
uint64_t level_known_to_all(const struct replica *replica);

/* trim.c */
bool trim_may_append(const struct replica *replica, const struct registry *registry);
bool trim_finds_registry_lost(const struct log *log); /* then its next record must say so */
bool trim_append(struct replica *replica, uint64_t oldest_index, const struct registry *registry);
uint64_t trim_oldest_wanted(const struct replica *replica);
void trim_note_drop(struct replica *replica, uint64_t machine_id);
/* Without a machine that is being dropped. */
struct log_hold trim_remaining_hold(const struct replica *replica, const struct registry *registry);
uint64_t trim_oldest_to_keep(const struct replica *replica, bool is_full);
uint64_t trim_released(const struct replica *replica); /* rises when machines may need less */

/*
 * change.c. Once the first gives true, the second may be given the latest list with one member
 * added as a learner, promoted or removed. The first asks for any sync that it is waiting for.
 */
bool replica_may_change_members(struct replica *replica);
bool replica_append_members(struct replica *replica, struct configuration *configuration);

/* members.c: takes in a list that is known to be committed. */
void replica_learn_members(struct replica *replica, const struct configuration *configuration,
                           uint64_t cluster_id);

/* state.c. The first gives a ceiling that leaves room for many elections above `promise`. */
uint64_t state_ceiling_for(uint64_t ceiling, uint64_t promise);
void state_tend(struct replica *replica);

/* producers_fetch.c. The first: whether the table is partial, and a peer may soon supply another.
 */
bool tables_await_better(const struct replica *replica);
void tables_receive(struct replica *replica, int peer, const void *bytes, size_t length);
void tables_tend(struct replica *replica);
void tables_close(struct table_exchange *tables);

/* recover.c */
void recover_begin_epoch(struct replica *replica, struct recovery_notice *notice);
void recover_tend(struct replica *replica);

/* lead.c */
void lead_begin(struct replica *replica);
void lead_tend(struct replica *replica);
void lead_on_grant_reply(struct replica *replica, int peer, const struct grant_reply *reply);
void lead_on_report(struct replica *replica, int peer, const struct report *report);

/* follow.c */
void follow_on_grant_request(struct replica *replica, int peer,
                             const struct grant_request *request);
void follow_on_nudge(struct replica *replica, int peer, const struct nudge *nudge);
void follow_report(struct replica *replica);

/* vote.c. The first campaigns by an operator's order, whatever the voters may have lost. */
void replica_recover(struct replica *replica, uint64_t seen);
void vote_on_request(struct replica *replica, int peer, const struct vote_request *request);
void vote_on_reply(struct replica *replica, int peer, const struct message_head *reply);
void vote_on_handover(struct replica *replica, int peer, const struct message_head *message);

/* recover_order.c */
void order_receive(struct replica *replica, int peer, const struct recover_message *message);
void order_tend(struct replica *replica);

/* replay.c. Both read the segments up to the stored point, through a buffer of one write span. */
bool replay_history(struct log *log, const struct replica_store *store, uint8_t *buffer);
void replay_producers(struct log *log, const struct replica_store *store, uint8_t *buffer);

/* replica.c: completes a replica whose settings and log have been filled in. */
void replica_start(struct replica *replica, uint8_t *feed_area);

#endif
