/* What the files of the replica call in each other. */
#ifndef BATON_CONSENSUS_RULES_H
#define BATON_CONSENSUS_RULES_H

#include "consensus/replica.h"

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

/* vote.c */
void vote_on_request(struct replica *replica, int peer, const struct vote_request *request);
void vote_on_reply(struct replica *replica, int peer, const struct message_head *reply);
void vote_on_handover(struct replica *replica, int peer, const struct message_head *message);

/* follow.c */
void follow_on_grant_request(struct replica *replica, int peer,
                             const struct grant_request *request);
void follow_on_nudge(struct replica *replica, int peer, const struct nudge *nudge);
void follow_revoke(struct replica *replica);
void follow_report(struct replica *replica);

/* lead.c */
void lead_begin(struct replica *replica);
void lead_end(struct replica *replica);
void lead_tend(struct replica *replica);
void lead_drop_follower(struct replica *replica, int peer);
void lead_on_grant_reply(struct replica *replica, int peer, const struct grant_reply *reply);
void lead_on_report(struct replica *replica, int peer, const struct report *report);

/* recover.c */
void recover_begin_epoch(struct replica *replica, struct recovery_notice *notice);
void recover_tend(struct replica *replica);

/* standing.c */
void standing_fork(struct replica *replica, int leader, uint64_t common_index);
void standing_set_goal(struct replica *replica, uint64_t position);
bool standing_admits_loss(struct replica *replica);
void standing_on_sighting(struct replica *replica, int peer, struct sighting run);
void standing_tend(struct replica *replica);

/* commit.c */
void commit_advance(struct replica *replica);

/* feed.c */
void feed_start(struct replica *replica);
void feed_release(struct follower *follower);

/* Whether the follower's next bytes should come from the segments rather than the ring. */
bool feed_is_needed(const struct replica *replica, const struct follower *follower);

#endif
